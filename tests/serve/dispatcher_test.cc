// Batching, limits, deadlines, and what is recorded of a request.

#include <cmath>

#include "frontends/tensorflow/write/graph_def.h"
#include "serve/support.h"

namespace thaw::serve {
namespace {

using std::chrono::hours;

class Batching : public Served {
 protected:
  // With a long wait, a batch runs only once it is full. So a test that expects one would hang without it.
  void serve_in_batches(const std::string& graph, int64_t size, std::chrono::microseconds wait = hours(1)) {
    catalog_settings.loader.batching = {.max_batch_size = size, .timeout = wait};
    settings.batch_threads = 2;
    serve(graph);
  }

  std::vector<std::string> answers_to(const testing::Names& instances) {
    std::vector<std::future<std::string>> replies;
    for (const std::string& rows : instances) replies.push_back(send(R"({"instances": )" + rows + "}"));
    std::vector<std::string> answers;
    for (auto& reply : replies) {
      const std::string text = reply.get();
      answers.push_back(text.starts_with("200") ? text.substr(20, text.size() - 21) : text.substr(0, 3));
    }
    return answers;
  }

  const std::string first_axis = testing::constant("axis", "INT32", "int_val: 0");
};

TEST_F(Batching, EachClientGetsItsOwnRows) {
  serve_in_batches(scaling_by(2), 6);
  EXPECT_EQ(answers_to({"[1]", "[2, 3]", "[4, 5, 6]"}),
            (testing::Names{"[2.0]", "[4.0, 6.0]", "[8.0, 10.0, 12.0]"}));
  EXPECT_HOLDS(metrics.text(), R"(queuing_latency_count{thread_pool_name="shared_batch_threads"} 3)");
}

TEST_F(Batching, RowsThatDependOnEachOtherAreNeverJoined) {
  serve_in_batches(placeholder("x", {-1}) + first_axis + node("mean", "Mean", {"x", "axis"}) +
                       node("y", "Sub", {"x", "mean"}),
                   100);
  EXPECT_EQ(answers_to({"[1, 3]", "[10, 30]"}), (testing::Names{"[-1.0, 1.0]", "[-10.0, 10.0]"}));
}

TEST_F(Batching, NorAreOtherLengthsPadded) {
  serve_in_batches(placeholder("x", {-1, -1}) + testing::constant("axis", "INT32", "int_val: 1") +
                       node("y", "Sum", {"x", "axis"}),
                   2);
  EXPECT_EQ(answers_to({"[[1]]", "[[1, 2]]", "[[3, 4]]", "[[5]]"}),
            (testing::Names{"[1.0]", "[3.0]", "[7.0]", "[5.0]"}));
}

TEST_F(Batching, NorIsAnInputForAllRowsSharedUnlessItIsEqual) {
  serve_in_batches(placeholder("x", {-1}) + placeholder("k", {1}) + node("y", "Mul", {"x", "k"}), 2);
  EXPECT_EQ(answers_to({R"([{"x": 1, "k": 2}])", R"([{"x": 1, "k": 3}])", R"([{"x": 2, "k": 3}])",
                        R"([{"x": 2, "k": 2}])"}),
            (testing::Names{"[2.0]", "[3.0]", "[6.0]", "[4.0]"}));
}

TEST_F(Batching, ABadRequestFailsAlone) {
  serve_in_batches(placeholder("x", {-1}, "INT32") +
                       testing::constant("table", "FLOAT", "float_val: [5, 6]", {2}) + first_axis +
                       node("y", "GatherV2", {"table", "x", "axis"}),
                   3);
  EXPECT_EQ(answers_to({"[0]", "[9]", "[1]"}), (testing::Names{"[5.0]", "400", "[6.0]"}));
}

TEST_F(Batching, WhatFitsNoBatchRunsAlone) {
  serve_in_batches(scaling_by(2), 2);
  EXPECT_EQ(answers_to({"[1, 2, 3]", "[[1]]"}), (testing::Names{"[2.0, 4.0, 6.0]", "[[2.0]]"}));
}

TEST_F(Batching, ItGrowsToAnAllowedSizeAfterTheWait) {
  catalog_settings.loader.batching = {
      .max_batch_size = 8, .timeout = std::chrono::milliseconds(1), .allowed_sizes = {4, 8}};
  settings.batch_threads = 1;
  serve(placeholder("x", {-1}) + testing::constant("four", "INT32", "int_val: 4") +
        node("size", "Size", {"x"}) + node("is_four", "Equal", {"size", "four"}) +
        node("check", "Assert", {"is_four", "size"}) + node("y", "Neg", {"x", "^check"}));
  EXPECT_EQ(answers_to({"[3, 4, 5, 6, 7]"}).back(), "400");
  EXPECT_EQ(answers_to({"[1]", "[2]"}), (testing::Names{"[-1.0]", "[-2.0]"}));
}

TEST_F(Batching, AFullQueueIsUnavailable) {
  catalog_settings.loader.batching = {.max_batch_size = 3, .max_waiting_rows = 3, .timeout = hours(1)};
  settings = {.workers = 1, .batch_threads = 1};
  serve(scaling_by(2));
  EXPECT_EQ(answers_to({"[1, 2]", "[3, 4]", "[5]"}), (testing::Names{"[2.0, 4.0]", "503", "[10.0]"}));
}

class Requests : public Served {
 protected:
  void serve_counter() { serve(io::read_file("tests/library/counter.pbtxt")); }

  static transport::RpcRequest predict_call(const std::string& input, const io::MessageWriter& tensor) {
    io::MessageWriter request;
    request.nested(1, io::MessageWriter().text(1, "m"))
        .nested(2, io::MessageWriter().text(1, input).nested(2, tensor));
    return {"/tensorflow.serving.PredictionService/Predict", request.to_string()};
  }

  static transport::RpcRequest endless_call() {
    return predict_call("limit", tf::tensor_proto(Tensor::scalar<double>(INFINITY), tf::TensorForm::Listed));
  }
};

TEST_F(Requests, ADeadlineEndsTheWork) {
  settings.workers = 1;
  serve_counter();
  rest->timeout_seconds = 0.02;
  EXPECT_HOLDS(predict(R"({"inputs": Infinity})"), "504");
  transport::RpcRequest request = endless_call();
  request.seconds_left = 0.02;
  EXPECT_EQ(call(request).code, static_cast<int>(Code::DeadlineExceeded));
  rest->timeout_seconds = {};
  EXPECT_EQ(predict(R"({"inputs": 3})"), R"(200 {"outputs": 3.0})");
}

// Brief requests come to run on the caller's thread, which stands for the network's.
TEST_F(Requests, OneThatIsUnexpectedlyLongDoesNotHoldUpTheNetwork) {
  serve_counter();
  const std::shared_ptr<Servable> servable = catalog->find({"m"});
  servable->pace_of(servable->signature("")).note(1000, 0);
  std::atomic<bool> has_hung_up = false;
  std::future<std::string> endless = send({.method = "POST",
                                           .target = "/v1/models/m:predict",
                                           .body = R"({"inputs": Infinity})",
                                           .is_cancelled = [&] { return has_hung_up.load(); }});
  EXPECT_EQ(predict(R"({"inputs": 3})"), R"(200 {"outputs": 3.0})");
  has_hung_up = true;
  EXPECT_HOLDS(endless.get(), "499");
}

TEST_F(Requests, OneThatHasWaitedTooLongIsNotStarted) {
  settings.max_waiting_seconds = 0;
  serve_counter();
  EXPECT_HOLDS(predict(R"({"inputs": Infinity})"), "503");
}

TEST_F(Requests, TooManyAreRefusedAtOnceButStatusIsNot) {
  settings.max_pending_requests = 1;
  serve_counter();
  std::atomic<bool> is_cancelled = false;
  std::promise<int> code;
  transport::RpcRequest request = endless_call();
  request.is_cancelled = [&] { return is_cancelled.load(); };
  (*rpc)(request, [&](const transport::RpcResponse& response) { code.set_value(response.code); });
  EXPECT_HOLDS(predict(R"({"inputs": 3})"), "503");
  EXPECT_HOLDS(get("/v1/models/m"), "AVAILABLE");
  is_cancelled = true;
  EXPECT_EQ(code.get_future().get(), static_cast<int>(Code::Cancelled));
  EXPECT_HOLDS(predict(R"({"inputs": 3})"), "200");
  dispatcher.reset();
}

TEST_F(Requests, AFewBytesCannotAskForAHugeTensor) {
  settings.context.max_bytes = 1 << 20;
  serve(scaling_by(2));
  const auto filled = [&](int64_t size) {
    return static_cast<Code>(
        call(predict_call(
                 "x", io::MessageWriter().integer(1, 1).nested(2, tf::encode_shape(Shape{size})).real(5, 1)))
            .code);
  };
  EXPECT_EQ(filled(1000), Code::Ok);
  EXPECT_EQ(filled(1 << 20), Code::ResourceExhausted);
  EXPECT_EQ(filled(-1), Code::InvalidArgument);
}

TEST_F(Requests, RoutesAreTensorFlowServings) {
  serve(scaling_by(2));
  for (const char* target :
       {"/v1/models/m:predict", "/v1/models/m/versions/x", "/v1/models/m/other", "/v1/other"})
    EXPECT_EQ(get(target), fmt::format(R"(400 {{"error": "Malformed request: GET {}"}})", target));
  EXPECT_HOLDS(get("/"), "404");
  EXPECT_HOLDS(get("/v1/models/n"), R"(404 {"error": "Could not find any versions of model n"})");
  EXPECT_HOLDS(get("/v1/models/m/versions/3"), "Could not find version 3 of model m");
  EXPECT_HOLDS(get("/v1/models/%6D?probe=1"), "AVAILABLE");
}

TEST_F(Requests, LogsAndMetricsHoldNoPayloadAndOnlyText) {
  settings.request_log = path("log");
  add_version(1, scaling_by(2));
  start({{"a\"\\\n", path("m")}});
  EXPECT_HOLDS(predict(R"({"inputs": [424242]})", "a%22%5C%0A"), "848484");
  EXPECT_HOLDS(predict(R"({"inputs": ["secret"]})", "a%22%5C%0A"), "secret");
  EXPECT_HOLDS(predict("{}", "%FF%1B%0Amade-up"), "404");

  const std::string log = read("log"), counts = metrics.text();
  EXPECT_EQ(std::ranges::count(log, '\n'), 3);
  EXPECT_HOLDS(log, R"("model":"a\"\\\n","version":1,"signature":"serving_default","examples":1)");
  EXPECT_HOLDS(log, R"("model":"\ufffd\u001b\nmade-up")");
  for (const char* payload : {"424242]", "848484.", "secret"})
    EXPECT_EQ(log.find(payload), std::string::npos);
  EXPECT_HOLDS(counts, R"(:tensorflow:serving:request_count{model_name="a\"\\\\n",status="OK"} 1)");
  EXPECT_EQ(counts.find("made-up"), std::string::npos);
}

}  // namespace
}  // namespace thaw::serve
