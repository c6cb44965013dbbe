// list_nodes MODEL prints a line for each node of a GraphDef, or of a SavedModel with the tag "serve": its
// name, op and inputs, and then each output's type and shape, with tabs between them.

#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"

static void import(TF_Graph* graph, FILE* file, TF_Status* status) {
  fseek(file, 0, SEEK_END);
  const size_t length = ftell(file);
  void* data = malloc(length);
  rewind(file);
  const TF_Buffer bytes = {data, fread(data, 1, length, file), NULL};
  TF_GraphImportGraphDef(graph, &bytes, TF_NewImportGraphDefOptions(), status);
}

static void print(TF_Graph* graph, TF_Operation* operation, TF_Status* status) {
  printf("%s\t%s", TF_OperationName(operation), TF_OperationOpType(operation));
  for (TF_Input input = {operation, 0}; input.index < TF_OperationNumInputs(operation); ++input.index) {
    const TF_Output source = TF_OperationInput(input);
    printf(" %s:%d as %d", TF_OperationName(source.oper), source.index, TF_OperationInputType(input));
  }
  for (TF_Output output = {operation, 0}; output.index < TF_OperationNumOutputs(operation); ++output.index) {
    int64_t dims[256];
    const int rank = TF_GraphGetTensorNumDims(graph, output, status);
    TF_GraphGetTensorShape(graph, output, dims, rank, status);
    printf("\t%d %d", TF_OperationOutputType(output), rank);
    for (int axis = 0; axis < rank; ++axis) printf(" %lld", (long long)dims[axis]);
  }
  printf("\n");
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  const char* tag = "serve";
  TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, argv[1], &tag, 1, graph, NULL, status);
  FILE* file = fopen(argv[1], "rb");
  if (file && fgetc(file) != EOF) import(graph, file, status);
  if (TF_GetCode(status) != TF_OK) {
    fprintf(stderr, "error %d: %s\n", TF_GetCode(status), TF_Message(status));
    return 1;
  }
  size_t position = 0;
  for (TF_Operation* operation; (operation = TF_GraphNextOperation(graph, &position));)
    print(graph, operation, status);
  return 0;
}
