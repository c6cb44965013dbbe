#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

#include "thaw/thaw.h"

namespace {

using Model = std::unique_ptr<thaw_model, decltype(&thaw_model_free)>;
using Results = std::unique_ptr<thaw_results, decltype(&thaw_results_free)>;

constexpr const char* kSavedModel = "tests/formats/fixtures/tf2";
constexpr int64_t kTwo[] = {2};

void expect_success(thaw_error* error) {
  EXPECT_EQ(error, nullptr) << thaw_error_message(error);
  thaw_error_free(error);
}

void expect_error(thaw_error* error, thaw_status status, const char* text) {
  ASSERT_NE(error, nullptr) << text;
  EXPECT_EQ(thaw_error_status(error), status) << text;
  EXPECT_PRED_FORMAT2(testing::IsSubstring, text, thaw_error_message(error));
  thaw_error_free(error);
}

Model load(const char* signature) {
  const thaw_load_options options{.size = sizeof options, .signature = signature};
  thaw_model* model = nullptr;
  expect_success(thaw_model_load(kSavedModel, &options, &model));
  return {model, thaw_model_free};
}

Results run(const Model& model, const std::vector<thaw_tensor>& feeds,
            const thaw_run_options* options = nullptr) {
  thaw_results* results = nullptr;
  expect_success(thaw_model_run(model.get(), feeds.data(), feeds.size(), options, &results));
  return {results, thaw_results_free};
}

thaw_tensor pair(const char* name, const void* floats) {
  return {name, THAW_FLOAT32, 1, kTwo, floats, 2 * sizeof(float)};
}

template <class T>
std::vector<T> elements(const thaw_tensor* tensor) {
  const auto* const first = static_cast<const T*>(tensor->data);
  return {first, first + tensor->byte_size / sizeof(T)};
}

TEST(CApi, DescribesAModel) {
  const Model model = load("lookup");
  const thaw_spec* specs = nullptr;
  size_t count = 0;
  expect_success(thaw_model_inputs(model.get(), &specs, &count));
  ASSERT_EQ(count, 1);
  EXPECT_STREQ(specs->name, "word");
  EXPECT_EQ(specs->dtype, THAW_STRING);
  ASSERT_EQ(specs->rank, 1);
  EXPECT_EQ(specs->shape[0], -1);
  expect_success(thaw_model_outputs(model.get(), &specs, &count));
  EXPECT_EQ(specs->dtype, THAW_INT64);
}

TEST(CApi, GivesResultsInOrderThatOutliveTheModel) {
  const float zed[] = {6, 8}, alpha[] = {2, 1};
  alignas(float) char unaligned[sizeof alpha + 1];
  std::memcpy(unaligned + 1, alpha, sizeof alpha);
  const char* const outputs[] = {"quotient", "difference", nullptr};
  const thaw_run_options options{sizeof options, outputs};

  const Results results = run(load("ordered"), {pair("zed", zed), pair("alpha", unaligned + 1)}, &options);
  ASSERT_EQ(thaw_results_count(results.get()), 2);
  EXPECT_EQ(elements<float>(thaw_results_at(results.get(), 0)), (std::vector<float>{3, 8}));
  EXPECT_EQ(elements<float>(thaw_results_find(results.get(), "difference")), (std::vector<float>{4, 7}));
  EXPECT_EQ(thaw_results_at(results.get(), 2), nullptr);
  EXPECT_EQ(thaw_results_find(results.get(), "sum"), nullptr);
}

TEST(CApi, PassesStringsWithAnyBytes) {
  const thaw_string words[] = {{"a\0b", 3}, {nullptr, 0}};
  const char* const outputs[] = {"word", nullptr};
  const thaw_run_options options{sizeof options, outputs};
  const Results results =
      run(load("lookup"), {{"word", THAW_STRING, 1, kTwo, words, sizeof words}}, &options);
  const auto got = elements<thaw_string>(thaw_results_at(results.get(), 0));
  ASSERT_EQ(got.size(), 2);
  EXPECT_EQ(std::string(got[0].data, got[0].size), std::string("a\0b", 3));
  EXPECT_STREQ(got[1].data, "");
}

TEST(CApi, RunsAnySignatureOverTheSameVariables) {
  const Model model = load(nullptr);
  const thaw_run_options count{.size = sizeof count, .signature = "count"},
      calls{.size = sizeof calls, .signature = "calls"};
  run(model, {}, &count);
  EXPECT_EQ(elements<int32_t>(thaw_results_at(run(model, {}, &calls).get(), 0)), std::vector{1});

  const thaw_spec* specs = nullptr;
  size_t size = 0;
  expect_success(thaw_signature_inputs(model.get(), "lookup", &specs, &size));
  ASSERT_EQ(size, 1);
  EXPECT_STREQ(specs[0].name, "word");
  expect_error(thaw_signature_outputs(model.get(), "none", &specs, &size), THAW_BAD_INPUT, "no signature");

  // The first release's options end before the signature.
  const thaw_run_options first{.size = offsetof(thaw_run_options, signature), .signature = "calls"};
  const float x[] = {1, 2};
  EXPECT_NE(thaw_results_find(run(model, {pair("x", x)}, &first).get(), "y"), nullptr);
}

TEST(CApi, RefusesBadFeeds) {
  const Model model = load(nullptr);
  const float x[2] = {};
  const int64_t negative[] = {-2};
  const std::pair<std::vector<thaw_tensor>, const char*> cases[] = {
      {{{"x", THAW_FLOAT32, 1, kTwo, x, 2}}, "byte_size is 2, but the shape needs 8"},
      {{{"x", THAW_INT32, 1, kTwo, x, 8}}, "has dtype int32, but the model takes float32"},
      {{{"x", THAW_UNKNOWN_DTYPE, 1, kTwo, x, 8}}, "there is no dtype 0"},
      {{{"x", THAW_FLOAT32, 1, negative, x, 8}}, "negative"},
      {{{"x", THAW_FLOAT32, 1, nullptr, x, 8}}, "the shape is NULL"},
      {{pair("x", nullptr)}, "the data is NULL"},
      {{pair(nullptr, x)}, "name is NULL"},
      {{pair("x", x), pair("x", x)}, "given twice"},
  };
  for (const auto& [feeds, message] : cases) {
    thaw_results* results = nullptr;
    expect_error(thaw_model_run(model.get(), feeds.data(), feeds.size(), nullptr, &results), THAW_BAD_INPUT,
                 message);
    EXPECT_EQ(results, nullptr);
  }
}

TEST(CApi, PassesOptionsOn) {
  const char* const unknown[] = {"nonesuch", nullptr};
  constexpr size_t kSize = sizeof(thaw_load_options);
  for (const thaw_load_options& options :
       std::vector<thaw_load_options>{{.size = kSize, .signature = unknown[0]},
                                      {.size = kSize, .tags = unknown},
                                      {.size = kSize, .checkpoint = unknown[0]},
                                      {.size = kSize, .device = unknown[0]},
                                      {.size = kSize, .precision = unknown[0]},
                                      {.size = kSize, .op_libraries = unknown}}) {
    thaw_model* model = nullptr;
    expect_error(thaw_model_load(kSavedModel, &options, &model), THAW_BAD_INPUT, "nonesuch");
  }
}

TEST(CApi, TakesALaterReleasesOptionsUnlessOneIsSet) {
  struct {
    thaw_load_options known;
    int64_t added;
  } options{};
  thaw_model* model = nullptr;
  expect_error(thaw_model_load(kSavedModel, &options.known, &model), THAW_BAD_INPUT, "size is not set");
  options.known.size = sizeof options;
  expect_success(thaw_model_load(kSavedModel, &options.known, &model));
  thaw_model_free(model);
  options.added = 1;
  expect_error(thaw_model_load(kSavedModel, &options.known, &model), THAW_UNSUPPORTED, "does not have");
}

TEST(CApi, StopsAnEndlessLoop) {
  thaw_model* loaded = nullptr;
  expect_success(thaw_model_load("tests/library/counter.pbtxt", nullptr, &loaded));
  const Model model(loaded, thaw_model_free);
  const double limit = INFINITY;
  const thaw_tensor feed{"limit", THAW_FLOAT64, 0, nullptr, &limit, sizeof limit};
  int questions = 0;
  const auto at_second_question = [](void* count) { return ++*static_cast<int*>(count) == 2; };
  for (const thaw_stop& stop : {thaw_stop{0.01}, thaw_stop{0, at_second_question, &questions}}) {
    const thaw_run_options options{.size = sizeof options, .stop = stop};
    thaw_results* results = nullptr;
    expect_error(thaw_model_run(model.get(), &feed, 1, &options, &results), THAW_STOPPED, "stopped");
  }
  EXPECT_EQ(questions, 2);
}

TEST(CApi, ThreadsShareAModel) {
  const Model model = load(nullptr);
  std::vector<std::jthread> threads;
  for (const float value : {1.F, 2.F, 3.F, 4.F}) {
    threads.emplace_back([&model, value] {
      for (int64_t call = 0; call < 200; ++call) {
        const int64_t size = call % 20;
        const std::vector<float> x(size, value);
        const Results results = run(model, {{"x", THAW_FLOAT32, 1, &size, x.data(), size * sizeof(float)}});
        ASSERT_EQ(elements<float>(thaw_results_at(results.get(), 0)),
                  std::vector<float>(size, 2 * value + 100));
      }
    });
  }
}

}  // namespace
