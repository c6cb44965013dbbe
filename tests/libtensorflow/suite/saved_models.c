// Loading SavedModels. tests/formats/make_fixtures.py says what they compute.

#define _GNU_SOURCE  // For memmem, asprintf and nftw.

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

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

static char* path_in(const char* folder, const char* name) {
  char* path = NULL;
  EXPECT(asprintf(&path, "%s/%s", folder, name) > 0);
  return path;
}

static void copy_to(const char* folder, const char* name, bool as_zeros) {
  char *from = path_in(kTf2, name), *to = path_in(folder, name);
  TF_Buffer* contents = read_file(from);
  if (as_zeros) memset((void*)contents->data, 0, contents->length);
  FILE* file = fopen(to, "wb");
  EXPECT(file && fwrite(contents->data, 1, contents->length, file) == contents->length && fclose(file) == 0);
  TF_DeleteBuffer(contents);
  free(from);
  free(to);
}

static int remove_entry(const char* path, const struct stat* stat, int kind, struct FTW* place) {
  (void)stat, (void)kind, (void)place;
  return remove(path);
}

static void an_unfinished_copy_does_not_load(void) {
  char folder[] = "/tmp/thaw-test-XXXXXX";
  EXPECT(mkdtemp(folder));
  char *variables = path_in(folder, "variables"), *assets = path_in(folder, "assets");
  EXPECT(mkdir(variables, 0700) == 0 && mkdir(assets, 0700) == 0);
  free(variables);
  free(assets);
  copy_to(folder, "saved_model.pb", false);
  copy_to(folder, "assets/vocabulary.txt", false);
  copy_to(folder, "variables/variables.index", false);

  TF_Graph* graph = TF_NewGraph();
  EXPECT(!load(graph, folder, LIST(const char*, "serve"), NULL).session);
  copy_to(folder, "variables/variables.data-00000-of-00001", true);
  load(graph, folder, LIST(const char*, "serve"), NULL);
  EXPECT_CODE(TF_DATA_LOSS);

  copy_to(folder, "variables/variables.data-00000-of-00001", false);
  const Model model = load(graph, folder, LIST(const char*, "serve"), NULL);
  EXPECT_OK();
  EXPECT(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
  EXPECT_TENSOR(scale_and_shift(model), TF_FLOAT, SHAPE(2), (float[]){102, 110});
  close_model(model);
}

void test_saved_models(void) {
  tensorflow_2();
  tags_and_assets();
  an_unfinished_copy_does_not_load();
}
