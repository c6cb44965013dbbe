// What docs/libtensorflow.md says is different in Thaw's library.

#include <glob.h>

#include "support.h"

#define EXPECT_FAILURE(code, words) EXPECT(TF_GetCode(status) == (code) && strstr(TF_Message(status), words))

static size_t thread_count(void) {
  glob_t threads;
  EXPECT(glob("/proc/self/task/*", 0, NULL, &threads) == 0);
  const size_t count = threads.gl_pathc;
  globfree(&threads);
  return count;
}

// It comes first, since the pool's threads never end.
static void one_thread_is_the_callers_own(void) {
  const size_t before = thread_count();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, "\x10\x01", 2, status);
  TF_Graph* graph = fixture_graph();
  const Model model = {graph, TF_NewSession(graph, options, status)};
  TF_DeleteSessionOptions(options);
  static float zeros[1 << 20];
  TF_Tensor* value = tensor_of(TF_FLOAT, SHAPE(COUNT(zeros)), zeros);
  EXPECT_TENSOR(run(model, "one", value, "twice"), TF_FLOAT, SHAPE(COUNT(zeros)), zeros);
  EXPECT(thread_count() == before);
  close_model(model);
}

static void unimplemented(Model model) {
  TF_OperationDescription* description = TF_NewOperation(model.graph, "NoOp", "new");
  TF_SetAttrInt(description, "size", 1);
  EXPECT(!TF_FinishOperation(description, status));
  EXPECT_FAILURE(TF_UNIMPLEMENTED, "does not build graphs");
  TF_OperationGetAttrMetadata(output_of(model.graph, "x", 0).oper, "dtype", status);
  EXPECT_FAILURE(TF_UNIMPLEMENTED, "TF_OperationGetAttrMetadata");
  EXPECT(!TF_LoadLibrary("ops.so", status));
  EXPECT_FAILURE(TF_UNIMPLEMENTED, "op libraries");

  TF_ImportGraphDefOptions* import_options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsAddInputMapping(import_options, "x", 0, output_of(model.graph, "x", 0));
  TF_GraphImportGraphDef(model.graph, &(TF_Buffer){"", 0, NULL}, import_options, status);
  EXPECT_FAILURE(TF_UNIMPLEMENTED, "map");
  TF_DeleteImportGraphDefOptions(import_options);

  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetTarget(options, "elsewhere");
  EXPECT(!TF_NewSession(model.graph, options, status));
  EXPECT_FAILURE(TF_UNIMPLEMENTED, "elsewhere");
  TF_DeleteSessionOptions(options);

  run(model, NULL, NULL, "unsupported");
  EXPECT_FAILURE(TF_UNIMPLEMENTED, "Timestamp");
}

static void errors_in_place_of_crashes(Model model) {
  TF_Tensor* result = TF_AllocateTensor(TF_FLOAT, SHAPE(1), 4);
  EXPECT(TF_Dim(result, 3) == -1 && !TF_AllocateTensor(TF_FLOAT, SHAPE(-1), 4));
  TF_DeleteTensor(result);
  TF_SessionRun(model.session, NULL, NULL, NULL, 0, &(TF_Output){NULL, 0}, &result, 1, NULL, 0, NULL, status);
  EXPECT_FAILURE(TF_INVALID_ARGUMENT, "NULL");
  run(model, "text", TF_AllocateTensor(TF_STRING, SHAPE(2), sizeof(TF_TString)), "exclaimed");
  EXPECT_FAILURE(TF_INVALID_ARGUMENT, "too few");
  TF_Graph* other = fixture_graph();
  run((Model){other, model.session}, NULL, NULL, "weights");
  EXPECT_FAILURE(TF_INVALID_ARGUMENT, "another graph");
  TF_DeleteGraph(other);
}

static TF_Tensor* read_by_graph(Model model) {
  const char* path = "tests/formats/fixtures/tf2/assets/vocabulary.txt";
  return run(model, "text", tensor_of(TF_STRING, SHAPE(1), &path), "contents");
}

static void reading_files(Model confined) {
  read_by_graph(confined);
  EXPECT_FAILURE(TF_INVALID_ARGUMENT, "not one of its assets");
  setenv("THAW_ALLOWED_PATHS", "demo:tests/formats", 1);
  const Model trusted = open_model(fixture_graph());
  EXPECT_TENSOR(read_by_graph(trusted), TF_STRING, SCALAR, &(const char*){"zero\none\ntwo\n"});
  close_model(trusted);
}

void test_differences(void) {
  unsetenv("THAW_ALLOWED_PATHS");
  one_thread_is_the_callers_own();
  const Model model = open_model(fixture_graph());
  unimplemented(model);
  errors_in_place_of_crashes(model);
  reading_files(model);
  close_model(model);
}
