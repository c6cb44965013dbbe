#include "frontends/tflite/files/options.h"

#include <flatbuffers/flexbuffers.h>

#include "base/error.h"
#include "base/text.h"
#include "frontends/tensorflow/files/graph_reader.h"
#include "frontends/tensorflow/single_ops.h"
#include "io/message_writer.h"
#include "io/wire.h"

namespace thaw::tflite {
namespace {

// In the order of their codes.
constexpr std::string_view kBuiltinNames =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP "
    "FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION "
    "LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN "
    "SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD "
    "UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX "
    "DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG PADV2 GREATER "
    "GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL "
    "NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR "
    "ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL "
    "FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE "
    "CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE "
    "MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND "
    "SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE "
    "BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT "
    "HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 "
    "UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN "
    "BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY "
    "STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM "
    "STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS "
    "STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM "
    "STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT "
    "STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT "
    "STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA "
    "STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER "
    "STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE "
    "STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE ";

// A table's fields in the order of their slots, each NAME:TYPE, and NAME:TYPE=1 if that is its default. The
// types are b(yte), i(nt), l(ong), f(loat), ?(bool), s(tring), g(raph), and I and F for vectors. A field has
// the name of TensorFlow's attribute where an op is lowered as one of TensorFlow's, and "-" if it is not
// read.
struct OptionsTable {
  int type;  // In the schema's first union, or kSecondUnion more than in its second.
  std::string_view fields;
};

constexpr int kSecondUnion = 256;

constexpr OptionsTable kOptionsTables[] = {
    {1, "padding:b stride_w:i stride_h:i activation:b dilation_w:i=1 dilation_h:i=1"},
    {2, "padding:b stride_w:i stride_h:i - activation:b dilation_w:i=1 dilation_h:i=1"},
    {5, "padding:b stride_w:i stride_h:i width:i height:i activation:b"},
    {6, "rank:i activation:b asymmetric:?"},
    {7, "activation:b asymmetric:?"},
    {8, "activation:b weights_format:b keep_dims:? asymmetric:?"},
    {9, "beta:f"},
    {10, "axis:i activation:b"},
    {11, "activation:b shifts_int16:?=1"},
    {13, "depth_radius:i bias:f alpha:f beta:f"},
    {14, "activation:b cell_clip:f projection_clip:f kernel:b asymmetric:?"},
    {15, "- - align_corners:? half_pixel_centers:?"},
    {17, "shape:I"},
    {19, "block_size:i"},
    {21, "activation:b"},
    {23, "axis:i batch_dims:i"},
    {27, "keep_dims:?"},
    {28, "activation:b shifts_int16:?=1"},
    {29, "activation:b"},
    {30, "squeeze_dims:I"},
    {31, "time_major:? activation:b asymmetric:?"},
    {32, "begin_mask:i end_mask:i ellipsis_mask:i new_axis_mask:i shrink_axis_mask:i offset:?"},
    {35, "num_split:i"},
    {49, "padding:b stride_w:i stride_h:i activation:b"},
    {58, "min:f max:f num_bits:i narrow_range:?"},
    {59, "- axis:i"},
    {61, "axis:i"},
    {64, "num:i axis:i"},
    {69, "activation:b cell_clip:f projection_clip:f merge_outputs:? time_major:?=1 asymmetric:?"},
    {70, "time_major:? activation:b merge_outputs:? asymmetric:?"},
    {71, "activation:b cell_clip:f projection_clip:f time_major:? asymmetric:? diagonal:?"},
    {74, "align_corners:? half_pixel_centers:?"},
    {75, "alpha:f"},
    {77, "symmetric:b"},
    {79, "num_split:i"},
    {87, "seq_dim:i batch_dim:i"},
    {92, "then:g else:g"},
    {93, "condition:g body:g"},
    {94, "block_size:i"},
    {101, "adj_x:? adj_y:? asymmetric:?"},
    {102, "exclusive:? reverse:?"},
    {103, "initializer:g"},
    {106,
     "padding:b stride_d:i stride_w:i stride_h:i activation:b dilation_d:i=1 dilation_w:i=1 dilation_h:i=1"},
    {107, "table:i key_type:b value_type:b"},
    {111, "container:s shared_name:s"},
    {114, "seed:l seed2:l"},
    {115, "boundaries:F"},
    {116, "approximate:?"},
    {kSecondUnion + 21, "- decomposition:g"},
};

void read_builtin_options(int type, io::FlatTable table, Operator& op) {
  using namespace tf::attribute;
  const auto* found = std::ranges::find(kOptionsTables, type, &OptionsTable::type);
  if (found == std::end(kOptionsTables)) return;
  for (int slot = -1; const std::string& field : split(found->fields, ' ')) {
    ++slot;
    const size_t colon = field.find(':');
    if (colon == std::string::npos) continue;
    const int fallback = field.ends_with("=1") ? 1 : 0;
    tf::Attribute& value = op.options[field.substr(0, colon)];
    switch (field[colon + 1]) {
      case 'b': value = integer(table.scalar<uint8_t>(slot)); break;
      case 'i': value = integer(table.scalar<int32_t>(slot, fallback)); break;
      case 'l': value = integer(table.scalar<int64_t>(slot)); break;
      case 'f': value = real(table.scalar<float>(slot)); break;
      case '?': value = flag(table.scalar<uint8_t>(slot, fallback) != 0); break;
      case 's': value = text(table.text(slot)); break;
      case 'I': value.integers = table.numbers<int32_t, int64_t>(slot); break;
      case 'F': value.floats = table.numbers<float>(slot); break;
      default: op.subgraphs.push_back(table.scalar<int32_t>(slot));
    }
  }
}

flexbuffers::Reference flexible_root(const std::string& bytes) {
  const auto* start = reinterpret_cast<const uint8_t*>(bytes.data());
  std::vector<uint8_t> visited;  // Keeps the time linear where parts are shared.
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      !flexbuffers::VerifyBuffer(start, bytes.size(), &visited))
    fail("its options are not a FlexBuffer");
  return flexbuffers::GetRoot(start, bytes.size());
}

// Writers differ in the types that they give a number, so each can be read as any.
void read_numbers(const flexbuffers::Map& map, std::string_view keys, Operator& op) {
  for (const std::string& key : split(keys, ' ')) {
    const flexbuffers::Reference value = map[key];
    if (!value.IsNumeric() && !value.IsBool()) continue;
    const double number = value.AsDouble();
    if (!(std::abs(number) <= INT32_MAX)) fail("its option {} is {}", key, number);
    op.options[key] = {.integers = {static_cast<int64_t>(number)},
                       .floats = {static_cast<float>(number)},
                       .booleans = {number != 0}};
  }
}

constexpr std::pair<std::string_view, std::string_view> kCustomOptions[] = {
    {"TFLite_Detection_PostProcess",
     "max_detections max_classes_per_detection detections_per_class use_regular_nms nms_score_threshold "
     "nms_iou_threshold num_classes y_scale x_scale h_scale w_scale"},
    {"AudioSpectrogram", "window_size stride magnitude_squared"},
    {"Mfcc", "upper_frequency_limit lower_frequency_limit filterbank_channel_count dct_coefficient_count"},
};

// The op's name, and its NodeDef.
void read_flex_options(const std::string& bytes, Operator& op) {
  const flexbuffers::Reference node = flexible_root(bytes).AsVector()[1];
  if (!node.IsString()) fail("its options hold no TensorFlow node");
  // A graph of that node, with a name in case it has none.
  const io::Bytes graph(io::MessageWriter()
                            .nested(1, io::MessageWriter().text(1, op.op).append(node.AsString().str()))
                            .to_string());
  op.options = tf::parse_graph(graph, graph.view()).nodes.at(0).attributes;
}

// Three integers as they lie in memory, of which the first is 1 for SAME.
void read_mediapipe_options(std::string_view bytes, Operator& op) {
  const auto next = [&] { return static_cast<int32_t>(io::take_fixed32(bytes)); };
  op.options["padding"] = tf::attribute::integer(next() == 1 ? 0 : 1);
  for (const char* key : {"stride_w", "stride_h"}) op.options[key] = tf::attribute::integer(next());
}

}  // namespace

std::string op_name(io::FlatTable code) {
  static const std::vector<std::string> names = split(kBuiltinNames, ' ');
  const int number = std::max<int>(code.scalar<int8_t>(0), code.scalar<int32_t>(3));
  if (number < 0 || number >= std::ssize(names)) return fmt::format("BUILTIN_{}", number);
  return names[number] == "CUSTOM" ? code.text(1) : names[number];
}

void read_options(io::FlatTable table, const std::string& custom, Operator& op) {
  if (op.op.starts_with(kFlexPrefix)) return read_flex_options(custom, op);
  if (op.op == "Convolution2DTransposeBias") return read_mediapipe_options(custom, op);
  for (const auto& [name, keys] : kCustomOptions) {
    if (op.op == name) return read_numbers(flexible_root(custom).AsMap(), keys, op);
  }
  read_builtin_options(table.scalar<uint8_t>(3), table.table(4), op);
  read_builtin_options(kSecondUnion + table.scalar<uint8_t>(11), table.table(12), op);
}

}  // namespace thaw::tflite
