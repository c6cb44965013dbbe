// Loading SavedModels. tests/formats/make_fixtures.py says what they compute.

#define _GNU_SOURCE  // For memmem.

#include "support.h"

static const char kTf1[] = "tests/formats/fixtures/tf1_text";
static const char kTf2[] = "tests/formats/fixtures/tf2";

static Model load(TF_Graph* graph, const char* folder, const char** tags, int tag_count,
                  TF_Buffer* meta_graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Buffer* run_options = TF_NewBufferFromString("", 0);
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, run_options, folder, tags, tag_count, graph, meta_graph, status);
  EXPECT(!session == (TF_GetCode(status) != TF_OK));
  TF_DeleteBuffer(run_options);
  TF_DeleteSessionOptions(options);
  return (Model){graph, session};
}

static bool mentions(const TF_Buffer* buffer, const char* text) {
  return memmem(buffer->data, buffer->length, text, strlen(text));
}

static TF_Tensor* scale_and_shift(Model model) {
  return run(model, "serving_default_x", tensor_of(TF_FLOAT, SHAPE(2), (float[]){1, 5}),
             "StatefulPartitionedCall_3");
}

static void tensorflow_2(void) {
  TF_Buffer* meta_graph = TF_NewBuffer();
  const Model model = load(TF_NewGraph(), kTf2, LIST(const char*, "serve"), meta_graph);
  EXPECT_OK();
  // It starts with its own first field, and not with a SavedModel's.
  EXPECT(*(const char*)meta_graph->data == '\n' && mentions(meta_graph, "serving_default_x:0"));
  EXPECT(has_shape(model.graph, output_of(model.graph, "StatefulPartitionedCall_3", 0), SHAPE(-1)));
  EXPECT_TENSOR(scale_and_shift(model), TF_FLOAT, SHAPE(2), (float[]){102, 110});

  run_target(model, "StatefulPartitionedCall_1");
  run_target(model, "StatefulPartitionedCall_1");
  EXPECT_TENSOR(run(model, NULL, NULL, "StatefulPartitionedCall"), TF_INT32, SCALAR, &(int32_t){2});

  const Model unrestored = open_model(model.graph);
  scale_and_shift(unrestored);
  EXPECT_CODE(TF_FAILED_PRECONDITION);
  TF_DeleteSession(unrestored.session, status);

  load(model.graph, kTf2, LIST(const char*, "serve"), NULL);
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  TF_Graph* empty = TF_NewGraph();
  load(empty, kTf2, LIST(const char*, "serve"), meta_graph);
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  TF_DeleteGraph(empty);
  TF_DeleteBuffer(meta_graph);
  close_model(model);
}

static void tags_and_assets(void) {
  TF_Graph* graph = TF_NewGraph();
  load(graph, "tests/absent", LIST(const char*, "serve"), NULL);
  EXPECT_CODE(TF_NOT_FOUND);
  load(graph, kTf1, LIST(const char*, "train"), NULL);
  EXPECT_CODE(TF_NOT_FOUND);
  load(graph, kTf2, NULL, 0, NULL);
  EXPECT_CODE(TF_NOT_FOUND);

  const Model model = load(graph, kTf1, LIST(const char*, "gpu", "train"), NULL);
  EXPECT_OK();
  TF_Tensor* words = tensor_of(TF_STRING, SHAPE(2), (const char*[]){"two", "many"});
  EXPECT_TENSOR(run(model, "word", words, "add"), TF_INT64, SHAPE(2), (int64_t[]){12, 9});
  close_model(model);
}

void test_saved_models(void) {
  tensorflow_2();
  tags_and_assets();
}
