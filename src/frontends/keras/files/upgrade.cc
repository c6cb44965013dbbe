#include "frontends/keras/files/upgrade.h"

namespace thaw::keras {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

constexpr Renaming kClassNames[] = {
    {"Convolution1D", "Conv1D"},
    {"Convolution2D", "Conv2D"},
    {"Convolution3D", "Conv3D"},
    {"AtrousConvolution1D", "Conv1D"},
    {"AtrousConvolution2D", "Conv2D"},
    {"SeparableConvolution2D", "SeparableConv2D"},
    {"TimeDistributedDense", "Dense"},
    {"CuDNNLSTM", "LSTM"},
    {"CuDNNGRU", "GRU"},
};

constexpr Renaming kSettingNames[] = {
    {"output_dim", "units"},      {"bias", "use_bias"},
    {"nb_filter", "filters"},     {"filter_length", "kernel_size"},
    {"subsample", "strides"},     {"subsample_length", "strides"},
    {"border_mode", "padding"},   {"atrous_rate", "dilation_rate"},
    {"pool_length", "pool_size"}, {"stride", "strides"},
    {"length", "size"},           {"inner_activation", "recurrent_activation"},
    {"concat_axis", "axis"},      {"dot_axes", "axes"},
};

// Keras 1's Merge layer, by its mode.
constexpr Renaming kMergeModes[] = {{"sum", "Add"},     {"mul", "Multiply"},       {"ave", "Average"},
                                    {"max", "Maximum"}, {"concat", "Concatenate"}, {"dot", "Dot"}};

}  // namespace

void upgrade_description(std::string& class_name, Dict& config) {
  const Object old = config;
  if (class_name == "CuDNNGRU") config["reset_after"] = true;
  for (const auto& [before, now] : kClassNames) {
    if (class_name == before) class_name = now;
  }
  for (const auto& [mode, now] : kMergeModes) {
    if (class_name == "Merge" && old["mode"].equals(mode) && old["layers"].is_none()) class_name = now;
  }
  for (const auto& [before, now] : kSettingNames) {
    if (!old[before].is_none()) config.emplace(now, old[before]);
  }
  if (!old["nb_row"].is_none()) config["kernel_size"] = List{old["nb_row"], old["nb_col"]};
  if (!old["kernel_dim1"].is_none())
    config["kernel_size"] = List{old["kernel_dim1"], old["kernel_dim2"], old["kernel_dim3"]};
  if (old["dim_ordering"].equals("th")) config["data_format"] = "channels_first";
  if (const List* sides = old["padding"].get_if<List>();
      class_name == "ZeroPadding2D" && sides && sides->size() == 4)
    config["padding"] = List{List{(*sides)[0], (*sides)[1]}, List{(*sides)[2], (*sides)[3]}};
}

}  // namespace thaw::keras
