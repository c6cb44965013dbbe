#include "support.h"

#include <stdio.h>

TF_Status* status;

static int check_count;

void expect(bool holds, const char* condition, const char* file, int line) {
  ++check_count;
  if (holds) return;
  fprintf(stderr, "%s:%d: expected %s\nthe status is %d: %s\n", file, line, condition, TF_GetCode(status),
          TF_Message(status));
  _Exit(1);
}

static int64_t element_count(const int64_t* dims, int rank) {
  return rank == 0 ? 1 : dims[0] * element_count(dims + 1, rank - 1);
}

TF_Tensor* tensor_of(TF_DataType type, const int64_t* dims, int rank, const void* elements) {
  const int64_t count = element_count(dims, rank);
  TF_Tensor* tensor = TF_AllocateTensor(
      type, dims, rank, count * (type == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(type)));
  if (type != TF_STRING) {
    memcpy(TF_TensorData(tensor), elements, TF_TensorByteSize(tensor));
    return tensor;
  }
  TF_TString* strings = TF_TensorData(tensor);
  for (int64_t i = 0; i < count; ++i) {
    const char* text = ((const char* const*)elements)[i];
    TF_TString_Init(&strings[i]);
    TF_TString_AssignView(&strings[i], text, strlen(text));
  }
  return tensor;
}

static bool has_strings(const TF_TString* strings, const char* const* texts, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const size_t size = TF_TString_GetSize(&strings[i]);
    if (size != strlen(texts[i]) || memcmp(TF_TString_GetDataPointer(&strings[i]), texts[i], size) != 0)
      return false;
  }
  return true;
}

bool take_if_equal(TF_Tensor* tensor, TF_DataType type, const int64_t* dims, int rank, const void* elements) {
  if (!tensor || TF_TensorType(tensor) != type || TF_NumDims(tensor) != rank || !TF_TensorIsAligned(tensor))
    return false;
  for (int axis = 0; axis < rank; ++axis) {
    if (TF_Dim(tensor, axis) != dims[axis]) return false;
  }
  const int64_t count = element_count(dims, rank);
  const size_t length = count * TF_DataTypeSize(type);
  const bool is_equal = type == TF_STRING
                            ? has_strings(TF_TensorData(tensor), elements, count)
                            : TF_TensorByteSize(tensor) == length &&
                                  (length == 0 || memcmp(TF_TensorData(tensor), elements, length) == 0);
  TF_DeleteTensor(tensor);
  return is_equal;
}

static void free_data(void* data, size_t length) {
  (void)length;
  free(data);
}

TF_Buffer* read_file(const char* path) {
  FILE* file = fopen(path, "rb");
  EXPECT(file && fseek(file, 0, SEEK_END) == 0);
  const size_t length = ftell(file);
  void* data = malloc(length);
  rewind(file);
  EXPECT(fread(data, 1, length, file) == length);
  fclose(file);
  TF_Buffer* buffer = TF_NewBuffer();
  *buffer = (TF_Buffer){data, length, free_data};
  return buffer;
}

void import(TF_Graph* graph, const void* bytes, size_t length, const char* prefix) {
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, prefix);
  TF_GraphImportGraphDef(graph, &(TF_Buffer){bytes, length, NULL}, options, status);
  TF_DeleteImportGraphDefOptions(options);
}

void import_fixture(TF_Graph* graph, const char* prefix) {
  TF_Buffer* file = read_file("tests/libtensorflow/graph.pb");
  import(graph, file->data, file->length, prefix);
  TF_DeleteBuffer(file);
}

TF_Graph* fixture_graph(void) {
  TF_Graph* graph = TF_NewGraph();
  import_fixture(graph, "");
  EXPECT_OK();
  return graph;
}

TF_Output output_of(TF_Graph* graph, const char* name, int index) {
  const TF_Output output = {TF_GraphOperationByName(graph, name), index};
  expect(output.oper, name, __FILE__, __LINE__);
  return output;
}

bool has_shape(TF_Graph* graph, TF_Output output, const int64_t* dims, int rank) {
  int64_t found[8];
  if (TF_GraphGetTensorNumDims(graph, output, status) != rank) return false;
  TF_GraphGetTensorShape(graph, output, found, rank, status);
  return TF_GetCode(status) == TF_OK && (rank <= 0 || memcmp(found, dims, rank * sizeof *dims) == 0);
}

Model open_model(TF_Graph* graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  const Model model = {graph, TF_NewSession(graph, options, status)};
  EXPECT_OK();
  TF_DeleteSessionOptions(options);
  return model;
}

void close_model(Model model) {
  TF_DeleteSession(model.session, status);
  EXPECT_OK();
  TF_DeleteGraph(model.graph);
}

TF_Tensor* run(Model model, const char* input, TF_Tensor* value, const char* output) {
  const TF_Output feed = input ? output_of(model.graph, input, 0) : (TF_Output){0};
  const TF_Output fetch = output_of(model.graph, output, 0);
  TF_Tensor* result = (TF_Tensor*)&result;  // A failure must clear it.
  TF_SessionRun(model.session, NULL, &feed, &value, input != NULL, &fetch, &result, 1, NULL, 0, NULL, status);
  EXPECT(!result == (TF_GetCode(status) != TF_OK));
  TF_DeleteTensor(value);
  return result;
}

void run_target(Model model, const char* target) {
  const TF_Operation* operation = output_of(model.graph, target, 0).oper;
  TF_SessionRun(model.session, NULL, NULL, NULL, 0, NULL, NULL, 0, &operation, 1, NULL, status);
}

int main(void) {
  status = TF_NewStatus();
  if (strstr(TF_Version(), "thaw")) test_differences();
  check_count = 0;
  test_values();
  test_graphs();
  test_sessions();
  test_saved_models();
  test_eager();
  printf("%d checks passed on %s\n", check_count, TF_Version());
  TF_DeleteStatus(status);
  return 0;
}
