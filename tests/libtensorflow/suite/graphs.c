// Importing graphs, and asking about their nodes.

#include "support.h"

// Fields of a GraphDef, for nodes with one-letter names and ops of four letters.
#define NODE(name, op) "\n\x09\n\x01" name "\x12\x04" op
#define NODE_READING(name, op, input) "\n\x0e\n\x01" name "\x12\x04" op "\x1a\x03" input
#define IMPORT(graph, bytes) import(graph, bytes, sizeof(bytes) - 1, "")

static int operation_count(TF_Graph* graph) {
  int count = 0;
  for (size_t position = 0; TF_GraphNextOperation(graph, &position);) ++count;
  return count;
}

static void bad_imports_change_nothing(void) {
  TF_Graph* graph = TF_NewGraph();
  IMPORT(graph, "node { name: 'text is not accepted' }");
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  IMPORT(graph, NODE("a", "NoOp") NODE("a", "NoOp"));
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  IMPORT(graph, NODE("a", "NoOp") NODE("b", "Nope"));
  EXPECT_CODE(TF_NOT_FOUND);
  IMPORT(graph, NODE_READING("a", "NoOp", "^zz"));
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  IMPORT(graph, NODE("a", "NoOp") NODE_READING("b", "Size", "a:0"));
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  IMPORT(graph, "");
  EXPECT_OK();
  EXPECT(operation_count(graph) == 0);

  IMPORT(graph, NODE("a", "NoOp"));
  EXPECT_OK();
  IMPORT(graph, NODE("b", "NoOp") NODE("a", "NoOp"));
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  EXPECT(operation_count(graph) == 1 && !TF_GraphOperationByName(graph, "b"));
  TF_DeleteGraph(graph);
}

static void names(TF_Graph* graph) {
  size_t position = 0;
  TF_Operation* first = TF_GraphNextOperation(graph, &position);
  EXPECT(strcmp(TF_OperationName(first), "weights") == 0 && strcmp(TF_OperationOpType(first), "Const") == 0);
  EXPECT(TF_GraphOperationByName(graph, "weights") == first);
  EXPECT(!TF_GraphOperationByName(graph, "weights:0") && !TF_GraphOperationByName(graph, "absent"));
  EXPECT(strcmp(TF_OperationDevice(first), "") == 0);
  EXPECT(strcmp(TF_OperationDevice(output_of(graph, "steps", 0).oper), "/device:CPU:0") == 0);
}

static void types(TF_Graph* graph) {
  const struct {
    const char* name;
    int count;
    int last_type;
  } nodes[] = {{"y", 1, TF_FLOAT},           {"best", 2, TF_INT32},
               {"columns", 3, TF_FLOAT},     {"mixed", 2, TF_STRING},
               {"quantized", 3, TF_FLOAT},   {"resource", 1, TF_RESOURCE},
               {"count", 1, TF_INT32 + 100}, {"init", 0, 0}};
  for (int i = 0; i < COUNT(nodes); ++i) {
    const TF_Output last = output_of(graph, nodes[i].name, nodes[i].count - 1);
    EXPECT(TF_OperationNumOutputs(last.oper) == nodes[i].count);
    if (last.index >= 0) EXPECT((int)TF_OperationOutputType(last) == nodes[i].last_type);
  }
  EXPECT(TF_OperationOutputType(output_of(graph, "quantized", 0)) == TF_QUINT8);
  EXPECT((int)TF_OperationInputType((TF_Input){output_of(graph, "increment", 0).oper, 0}) == TF_INT32 + 100);
  EXPECT(TF_OperationInputType((TF_Input){output_of(graph, "count/read", 0).oper, 0}) == TF_INT32);
}

static void edges(TF_Graph* graph) {
  const TF_Output x = output_of(graph, "x", 0), product = output_of(graph, "product", 0);
  TF_Output inputs[2];
  EXPECT(TF_OperationNumInputs(product.oper) == 2 &&
         TF_OperationInput((TF_Input){product.oper, 0}).oper == x.oper);
  TF_OperationAllInputs(product.oper, inputs, 2);
  EXPECT(inputs[1].oper == output_of(graph, "weights", 0).oper && inputs[1].index == 0);

  TF_Input consumer;
  EXPECT(TF_OperationOutputConsumers(x, &consumer, 1) == 1 && consumer.oper == product.oper &&
         consumer.index == 0);
  EXPECT(TF_OperationOutputNumConsumers(output_of(graph, "y", 0)) == 4);
  EXPECT(TF_OperationOutputNumConsumers(output_of(graph, "best", 1)) == 0);

  TF_Operation *init = output_of(graph, "init", 0).oper, *assign, *waiting;
  EXPECT(TF_OperationNumInputs(init) == 0 && TF_OperationNumControlInputs(init) == 2);
  EXPECT(TF_OperationGetControlInputs(init, &assign, 1) == 2 && TF_OperationNumControlOutputs(assign) == 1);
  EXPECT(TF_OperationGetControlOutputs(assign, &waiting, 1) == 1 && waiting == init);
}

static void shapes(TF_Graph* graph) {
  EXPECT(has_shape(graph, output_of(graph, "x", 0), SHAPE(-1, 2)));
  EXPECT(has_shape(graph, output_of(graph, "product", 0), SHAPE(-1, 3)));
  EXPECT(has_shape(graph, output_of(graph, "best", 1), SHAPE(-1, 2)));
  EXPECT(has_shape(graph, output_of(graph, "columns", 2), SHAPE(-1, 1)));
  EXPECT(has_shape(graph, output_of(graph, "resource", 0), SCALAR));
  EXPECT(has_shape(graph, output_of(graph, "seven", 0), SCALAR));
  EXPECT(has_shape(graph, output_of(graph, "unranked", 0), NULL, -1));
  EXPECT(has_shape(graph, output_of(graph, "negative", 0), NULL, -1));
  EXPECT(has_shape(graph, output_of(graph, "softmax", 0), SHAPE(-1, 3)));
  EXPECT(has_shape(graph, output_of(graph, "fifth_axis_summed", 0), NULL, -1));
  EXPECT(has_shape(graph, output_of(graph, "broadcast", 0), NULL, -1));

  int64_t dims[3];
  TF_GraphGetTensorShape(graph, output_of(graph, "y", 0), dims, 3, status);
  EXPECT_CODE(TF_INVALID_ARGUMENT);
}

void test_graphs(void) {
  bad_imports_change_nothing();
  TF_Graph* graph = fixture_graph();
  names(graph);
  types(graph);
  edges(graph);
  shapes(graph);
  TF_DeleteGraph(graph);
}
