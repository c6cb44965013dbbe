// Handles and single ops, called as cppflow and tfjs-node call them.

#include "support.h"

typedef TFE_TensorHandle* Handle;

static TFE_Context* context;

static Handle handle_of(TF_DataType type, const int64_t* dims, int rank, const void* elements) {
  TF_Tensor* tensor = tensor_of(type, dims, rank, elements);
  Handle handle = TFE_NewTensorHandle(tensor, status);
  TF_DeleteTensor(tensor);
  return handle;
}

static Handle integer(int32_t value) { return handle_of(TF_INT32, SCALAR, &value); }
static Handle text(const char* value) { return handle_of(TF_STRING, SCALAR, &value); }
static Handle matrix(void) { return handle_of(TF_FLOAT, SHAPE(2, 2), (float[]){1, 4, 3, 2}); }

// The next four delete what they are given.

static TFE_Op* op_on(const char* name, Handle* inputs, int count) {
  TFE_Op* op = TFE_NewOp(context, name, status);
  EXPECT_OK();
  for (int i = 0; i < count; ++i) {
    TFE_OpAddInput(op, inputs[i], status);
    EXPECT_OK();
    TFE_DeleteTensorHandle(inputs[i]);
  }
  return op;
}
#define OP(name, ...) op_on(name, (Handle[]){__VA_ARGS__}, COUNT(((Handle[]){__VA_ARGS__})))

static TFE_Op* op_on_list(const char* name, Handle* inputs, int count) {
  TFE_Op* op = op_on(name, NULL, 0);
  TFE_OpAddInputList(op, inputs, count, status);
  EXPECT_OK();
  for (int i = 0; i < count; ++i) TFE_DeleteTensorHandle(inputs[i]);
  return op;
}

static Handle execute(TFE_Op* op) {
  Handle result = NULL;
  TFE_Execute(op, &result, &(int){1}, status);
  TFE_DeleteOp(op);
  return result;
}

static TF_Tensor* resolve(Handle handle) {
  EXPECT_OK();
  TF_Tensor* tensor = TFE_TensorHandleResolve(handle, status);
  TFE_DeleteTensorHandle(handle);
  return tensor;
}

static void handles(void) {
  Handle handle = matrix();
  EXPECT(TFE_TensorHandleDataType(handle) == TF_FLOAT && TFE_TensorHandleNumDims(handle, status) == 2);
  EXPECT(TFE_TensorHandleDim(handle, 1, status) == 2 && TFE_TensorHandleNumElements(handle, status) == 4);
  TF_DeviceList* devices = TFE_ContextListDevices(context, status);
  const char* cpu = TF_DeviceListName(devices, 0, status);
  EXPECT(strcmp(TFE_TensorHandleDeviceName(handle, status), cpu) == 0);
  EXPECT(strcmp(TFE_TensorHandleBackingDeviceName(handle, status), cpu) == 0);
  EXPECT(!TFE_TensorHandleCopyToDevice(handle, context, "GPU:0", status));
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  Handle copy = TFE_TensorHandleCopyToDevice(handle, context, cpu, status);
  TF_DeleteDeviceList(devices);
  TFE_DeleteTensorHandle(handle);
  EXPECT_TENSOR(resolve(copy), TF_FLOAT, SHAPE(2, 2), (float[]){1, 4, 3, 2});
}

static void defaults_and_inferred_types(void) {
  EXPECT_TENSOR(resolve(execute(OP("Shape", matrix()))), TF_INT32, SHAPE(2), (int32_t[]){2, 2});
  EXPECT_TENSOR(resolve(execute(OP("AddV2", integer(2), integer(3)))), TF_INT32, SCALAR, &(int32_t){5});
  EXPECT_TENSOR(resolve(execute(OP("AddV2", matrix(), matrix()))), TF_FLOAT, SHAPE(2, 2),
                (float[]){2, 8, 6, 4});
  EXPECT_TENSOR(resolve(execute(OP("ArgMax", matrix(), integer(0)))), TF_INT64, SHAPE(2), (int64_t[]){1, 0});
  EXPECT_TENSOR(resolve(execute(OP("Sum", matrix(), integer(0)))), TF_FLOAT, SHAPE(2), (float[]){4, 6});
  EXPECT_TENSOR(resolve(execute(OP("Sum", matrix(), integer(1)))), TF_FLOAT, SHAPE(2), (float[]){5, 5});
  Handle dims = handle_of(TF_INT32, SHAPE(2), (int32_t[]){1, 3});
  EXPECT_TENSOR(resolve(execute(OP("Fill", dims, integer(7)))), TF_INT32, SHAPE(1, 3), (int32_t[]){7, 7, 7});
}

static void attributes(void) {
  TFE_Op* op = OP("Shape", matrix());
  TFE_OpSetAttrType(op, "out_type", TF_INT64);
  EXPECT_TENSOR(resolve(execute(op)), TF_INT64, SHAPE(2), (int64_t[]){2, 2});

  op = OP("MatMul", matrix(), matrix());
  TFE_OpSetAttrBool(op, "transpose_a", 1);
  EXPECT_TENSOR(resolve(execute(op)), TF_FLOAT, SHAPE(2, 2), (float[]){10, 10, 10, 20});

  op = OP("LeakyRelu", execute(OP("Neg", matrix())));
  TFE_OpSetAttrFloat(op, "alpha", 0.5f);
  EXPECT_TENSOR(resolve(execute(op)), TF_FLOAT, SHAPE(2, 2), (float[]){-0.5f, -2, -1.5f, -1});

  op = OP("Squeeze", handle_of(TF_INT32, SHAPE(1, 1, 1), &(int32_t){9}));
  TFE_OpSetAttrIntList(op, "squeeze_dims", SHAPE(0, 2));
  EXPECT_TENSOR(resolve(execute(op)), TF_INT32, SHAPE(1), &(int32_t){9});

  op = OP("Bucketize", matrix());
  TFE_OpSetAttrFloatList(op, "boundaries", LIST(float, 1.5f, 3.5f));
  EXPECT_TENSOR(resolve(execute(op)), TF_INT32, SHAPE(2, 2), (int32_t[]){0, 2, 1, 1});

  op = OP("EnsureShape", matrix());
  TFE_OpSetAttrShape(op, "shape", SHAPE(-1, 3), status);
  EXPECT(!execute(op));
  EXPECT_CODE(TF_INVALID_ARGUMENT);

  op = op_on("Const", NULL, 0);
  TF_Tensor* value = tensor_of(TF_INT64, SCALAR, &(int64_t){-5});
  TFE_OpSetAttrTensor(op, "value", value, status);
  TFE_OpSetAttrType(op, "dtype", TF_INT64);
  TF_DeleteTensor(value);
  EXPECT_TENSOR(resolve(execute(op)), TF_INT64, SCALAR, &(int64_t){-5});
}

static void lists(void) {
  EXPECT_TENSOR(resolve(execute(op_on_list("Pack", LIST(Handle, integer(4), integer(5))))), TF_INT32,
                SHAPE(2), (int32_t[]){4, 5});

  TFE_Op* op = OP("Pack", integer(6), integer(7));
  TFE_OpSetAttrInt(op, "N", 2);
  TFE_OpSetAttrType(op, "T", TF_INT32);
  EXPECT_TENSOR(resolve(execute(op)), TF_INT32, SHAPE(2), (int32_t[]){6, 7});

  op = op_on_list("StringFormat", LIST(Handle, matrix(), integer(8)));
  TFE_OpSetAttrString(op, "template", "%s and %s", 9);
  EXPECT_TENSOR(resolve(execute(op)), TF_STRING, SCALAR, &(const char*){"[[1 4]\n [3 2]] and 8"});

  op = OP("Unpack", matrix());
  TFE_OpSetAttrInt(op, "num", 2);
  Handle rows[3];
  int count = 1;
  TFE_Execute(op, rows, &count, status);
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  TFE_DeleteOp(op);
  op = OP("Unpack", matrix());
  TFE_OpSetAttrInt(op, "num", 2);
  count = 3;
  TFE_Execute(op, rows, &count, status);
  TFE_DeleteOp(op);
  EXPECT(count == 2);
  EXPECT_TENSOR(resolve(rows[0]), TF_FLOAT, SHAPE(2), (float[]){1, 4});
  EXPECT_TENSOR(resolve(rows[1]), TF_FLOAT, SHAPE(2), (float[]){3, 2});
}

static void loading_a_picture(void) {
  TFE_Op* op = OP("DecodeJpeg", execute(OP("ReadFile", text("tests/formats/fixtures/rgb.jpg"))));
  op = OP("Cast", execute(op));
  TFE_OpSetAttrType(op, "DstT", TF_FLOAT);
  Handle batch = execute(OP("ExpandDims", execute(op), integer(0)));
  EXPECT(batch && TFE_TensorHandleDataType(batch) == TF_FLOAT);
  EXPECT_TENSOR(resolve(execute(OP("Shape", batch))), TF_INT32, SHAPE(4), (int32_t[]){1, 10, 13, 3});
}

static void failures(void) {
  EXPECT(!TFE_NewOp(context, "Nope", status));
  EXPECT_CODE(TF_NOT_FOUND);
  EXPECT(!execute(OP("ReadFile", text("tests/absent"))));
  EXPECT_CODE(TF_NOT_FOUND);
  EXPECT(!execute(OP("ReadFile", text("tests"))));
  EXPECT_CODE(TF_FAILED_PRECONDITION);
  EXPECT(!execute(OP("AddV2", matrix(), integer(1))));
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  EXPECT(!execute(OP("AddV2", matrix())));
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  EXPECT(!execute(OP("Reshape", matrix(), handle_of(TF_INT32, SHAPE(1), &(int32_t){3}))));
  EXPECT_CODE(TF_INVALID_ARGUMENT);
}

static void delete_context(void) { TFE_DeleteContext(context); }

void test_eager(void) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetAsync(options, 0);
  TFE_ContextOptionsSetConfig(options, "\x10\x01", 2, status);
  context = TFE_NewContext(options, status);
  EXPECT_OK();
  TFE_DeleteContextOptions(options);
  atexit(delete_context);  // As late as cppflow's static one.
  handles();
  defaults_and_inferred_types();
  attributes();
  lists();
  loading_a_picture();
  failures();
}
