// Running graphs.

#include <pthread.h>
#include <time.h>

#include "support.h"

static TF_Tensor* one_row(void) { return tensor_of(TF_FLOAT, SHAPE(1, 2), (float[]){1, 10}); }
static const float kAnswer[] = {41.5f, 52.5f, 63.5f};

static void feeds(Model model) {
  EXPECT_TENSOR(run(model, "x", one_row(), "y"), TF_FLOAT, SHAPE(1, 3), kAnswer);
  EXPECT_TENSOR(run(model, "x", tensor_of(TF_FLOAT, SHAPE(0, 2), ""), "y"), TF_FLOAT, SHAPE(0, 3), "");
  EXPECT_TENSOR(run(model, "product", one_row(), "y"), TF_FLOAT, SHAPE(1, 2), (float[]){1.5f, 10.5f});
  EXPECT_TENSOR(run(model, "x", one_row(), "quantized"), TF_QUINT8, SHAPE(1, 3), (uint8_t[]){42, 53, 64});
  // It is declared as [1].
  EXPECT_TENSOR(run(model, "one", one_row(), "twice"), TF_FLOAT, SHAPE(1, 2), (float[]){2, 20});

  const char* texts[] = {"", "short", "twenty-two bytes long.", "and one that needs memory of its own"};
  const char* exclaimed[] = {"!", "short!", "twenty-two bytes long.!",
                             "and one that needs memory of its own!"};
  EXPECT_TENSOR(run(model, "text", tensor_of(TF_STRING, SHAPE(4), texts), "exclaimed"), TF_STRING, SHAPE(4),
                exclaimed);
}

// Feeds one row to each input, and keeps the results only after a success.
static void run_rows(Model model, const TF_Output* inputs, int input_count, const TF_Output* outputs,
                     int output_count, TF_Tensor** results) {
  TF_Tensor* row = one_row();
  TF_SessionRun(model.session, NULL, inputs, (TF_Tensor*[]){row, row}, input_count, outputs, results,
                output_count, NULL, 0, NULL, status);
  EXPECT_TENSOR(row, TF_FLOAT, SHAPE(1, 2), (float[]){1, 10});
}

static void fetches(Model model) {
  const TF_Output x = output_of(model.graph, "x", 0), y = output_of(model.graph, "y", 0);
  TF_Tensor* results[3];
  run_rows(model, &x, 1, LIST(TF_Output, y, output_of(model.graph, "best", 1), y), results);
  EXPECT_OK();
  EXPECT_TENSOR(results[0], TF_FLOAT, SHAPE(1, 3), kAnswer);
  EXPECT_TENSOR(results[1], TF_INT32, SHAPE(1, 2), (int32_t[]){2, 1});
  EXPECT_TENSOR(results[2], TF_FLOAT, SHAPE(1, 3), kAnswer);

  run_rows(model, &x, 1, LIST(TF_Output, y, x), results);
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  EXPECT(!results[0] && !results[1]);
  run_rows(model, LIST(TF_Output, x, x), &y, 1, results);
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  run_rows(model, &x, 1, &(TF_Output){y.oper, 1}, 1, results);
  EXPECT_CODE(TF_OUT_OF_RANGE);
  run_rows(model, &x, 1, NULL, 0, NULL);
  EXPECT_CODE(TF_INVALID_ARGUMENT);
}

static void bad_feeds(Model model) {
  run(model, NULL, NULL, "y");
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  run(model, "x", tensor_of(TF_INT32, SHAPE(1, 2), (int32_t[]){1, 2}), "y");
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  run(model, "x", tensor_of(TF_FLOAT, SHAPE(1, 3), kAnswer), "y");
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  EXPECT_TENSOR(run(model, "x", one_row(), "y"), TF_FLOAT, SHAPE(1, 3), kAnswer);
  EXPECT_OK();
}

static void variables(Model model) {
  run(model, NULL, NULL, "increment");
  EXPECT_CODE(TF_FAILED_PRECONDITION);
  run(model, NULL, NULL, "seven");
  EXPECT_CODE(TF_FAILED_PRECONDITION);
  run_target(model, "resource");
  EXPECT_OK();
  run_target(model, "count/Assign");
  run(model, NULL, NULL, "seven");
  EXPECT_CODE(TF_FAILED_PRECONDITION);
  run_target(model, "init");
  EXPECT_OK();
  run(model, NULL, NULL, "looked_up");
  EXPECT_CODE(TF_FAILED_PRECONDITION);
  run_target(model, "init_all_tables");
  EXPECT_TENSOR(run(model, NULL, NULL, "looked_up"), TF_INT32, SCALAR, &(int32_t){2});
  run_target(model, "increment");
  EXPECT_TENSOR(run(model, NULL, NULL, "increment"), TF_INT32, SCALAR, &(int32_t){12});
  EXPECT_TENSOR(run(model, NULL, NULL, "seven"), TF_FLOAT, SCALAR, &(float){7});

  const Model other = open_model(model.graph);
  run(other, NULL, NULL, "count/read");
  EXPECT_CODE(TF_FAILED_PRECONDITION);
  TF_DeleteSession(other.session, status);
}

typedef struct Caller {
  Model model;
  float scale;
  int right_answers;
} Caller;

enum { kCalls = 50 };

static void* call_repeatedly(void* argument) {
  Caller* caller = argument;
  const TF_Output one = {TF_GraphOperationByName(caller->model.graph, "one"), 0};
  const TF_Output twice = {TF_GraphOperationByName(caller->model.graph, "twice"), 0};
  TF_Status* own_status = TF_NewStatus();
  for (int call = 0; call < kCalls; ++call) {
    TF_Tensor *value = tensor_of(TF_FLOAT, SHAPE(1), &(float){caller->scale * call}), *result;
    TF_SessionRun(caller->model.session, NULL, &one, &value, 1, &twice, &result, 1, NULL, 0, NULL,
                  own_status);
    caller->right_answers += take_if_equal(result, TF_FLOAT, SHAPE(1), &(float){2 * caller->scale * call});
    TF_DeleteTensor(value);
  }
  TF_DeleteStatus(own_status);
  return NULL;
}

static void many_callers(void) {
  const Model model = open_model(fixture_graph());
  Caller callers[] = {{model, 1}, {model, -3}, {model, 100}, {model, 0.5f}};
  pthread_t threads[COUNT(callers)];
  for (int i = 0; i < COUNT(callers); ++i)
    EXPECT(pthread_create(&threads[i], NULL, call_repeatedly, &callers[i]) == 0);
  for (int i = 0; i < COUNT(callers); ++i)
    EXPECT(pthread_join(threads[i], NULL) == 0 && callers[i].right_answers == kCalls);
  close_model(model);
}

static void the_graph_may_grow_or_go(void) {
  const Model model = open_model(TF_NewGraph());
  import_fixture(model.graph, "");
  run_target(model, "init");
  run_target(model, "increment");
  import_fixture(model.graph, "second");
  EXPECT_OK();
  EXPECT_TENSOR(run(model, NULL, NULL, "increment"), TF_INT32, SCALAR, &(int32_t){12});

  const TF_Output inputs[] = {output_of(model.graph, "second/x", 0), output_of(model.graph, "product", 0)};
  const TF_Output outputs[] = {output_of(model.graph, "y", 0), output_of(model.graph, "second/y", 0)};
  TF_DeleteGraph(model.graph);
  TF_Tensor* results[2];
  run_rows(model, inputs, 2, outputs, 2, results);
  TF_DeleteSession(model.session, status);
  EXPECT_TENSOR(results[0], TF_FLOAT, SHAPE(1, 2), (float[]){1.5f, 10.5f});
  EXPECT_TENSOR(results[1], TF_FLOAT, SHAPE(1, 3), kAnswer);
}

static void run_endlessly(Model model, const TF_Buffer* run_options) {
  const TF_Output limit = output_of(model.graph, "limit", 0), steps = output_of(model.graph, "steps", 0);
  TF_Tensor *value = tensor_of(TF_INT64, SCALAR, &(int64_t){INT64_MAX}), *result;
  TF_SessionRun(model.session, run_options, &limit, &value, 1, &steps, &result, 1, NULL, 0, NULL, status);
  TF_DeleteTensor(value);
}

static void configuration(Model plain) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetTarget(options, "");
  TF_SetConfig(options, "\xff\xff", 2, status);
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  // One thread of each kind, soft placement, and a timeout of 20 ms.
  TF_SetConfig(options, "\x10\x01\x28\x01\x38\x01\x58\x14", 8, status);
  EXPECT_CODE(TF_INVALID_ARGUMENT);  // Still.
  const Model hasty = {plain.graph, TF_NewSession(plain.graph, options, status)};
  EXPECT_OK();
  TF_DeleteSessionOptions(options);
  run_endlessly(hasty, NULL);
  EXPECT_CODE(TF_DEADLINE_EXCEEDED);
  TF_DeleteSession(hasty.session, status);

  run_endlessly(plain, &(TF_Buffer){"\x10\x14", 2, NULL});
  EXPECT_CODE(TF_DEADLINE_EXCEEDED);
  run_endlessly(plain, &(TF_Buffer){"\xff\xff", 2, NULL});
  EXPECT_CODE(TF_INVALID_ARGUMENT);
}

static void devices(Model model) {
  TF_DeviceList* list = TF_SessionListDevices(model.session, status);
  EXPECT(TF_DeviceListCount(list) == 1 && strcmp(TF_DeviceListType(list, 0, status), "CPU") == 0);
  EXPECT(strcmp(TF_DeviceListName(list, 0, status), "/job:localhost/replica:0/task:0/device:CPU:0") == 0);
  EXPECT(TF_DeviceListMemoryBytes(list, 0, status) == 256 << 20 && !TF_DeviceListName(list, 1, status));
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  TF_DeleteDeviceList(list);
}

static void* close_soon(void* session) {
  nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
  TF_Status* own_status = TF_NewStatus();
  TF_CloseSession(session, own_status);
  TF_DeleteStatus(own_status);
  return NULL;
}

static void closing(Model model) {
  pthread_t closer;
  EXPECT(pthread_create(&closer, NULL, close_soon, model.session) == 0);
  run_endlessly(model, NULL);
  EXPECT_CODE(TF_CANCELLED);
  pthread_join(closer, NULL);
  TF_CloseSession(model.session, status);
  EXPECT_OK();
  run(model, "x", one_row(), "y");
  EXPECT_CODE(TF_CANCELLED);
}

void test_sessions(void) {
  const Model model = open_model(fixture_graph());
  feeds(model);
  fetches(model);
  bad_feeds(model);
  variables(model);
  configuration(model);
  devices(model);
  closing(model);
  close_model(model);
  many_callers();
  the_graph_may_grow_or_go();
}
