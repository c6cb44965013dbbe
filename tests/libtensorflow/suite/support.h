#pragma once

// What the tests share. They run from the top of the repository, one at a time, and the first failure ends
// them.

#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define LIST(type, ...) (type[]){__VA_ARGS__}, COUNT(((type[]){__VA_ARGS__}))
#define SHAPE(...) LIST(int64_t, __VA_ARGS__)
#define SCALAR NULL, 0

#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)
// A failure must also say something.
#define EXPECT_CODE(code) EXPECT(TF_GetCode(status) == (code) && ((code) == TF_OK) == !*TF_Message(status))
#define EXPECT_OK() EXPECT_CODE(TF_OK)
// Takes a result, which it deletes, a type, a shape and the elements.
#define EXPECT_TENSOR(tensor, ...) EXPECT(take_if_equal(tensor, __VA_ARGS__))

// Never made anew, as in most programs.
extern TF_Status* status;

void expect(bool holds, const char* condition, const char* file, int line);

// A string tensor's elements are given as C strings, and borrowed.
TF_Tensor* tensor_of(TF_DataType type, const int64_t* dims, int rank, const void* elements);
bool take_if_equal(TF_Tensor* tensor, TF_DataType type, const int64_t* dims, int rank, const void* elements);

TF_Buffer* read_file(const char* path);
void import(TF_Graph* graph, const void* bytes, size_t length, const char* prefix);

// make_fixtures.py has its nodes.
void import_fixture(TF_Graph* graph, const char* prefix);
TF_Graph* fixture_graph(void);

TF_Output output_of(TF_Graph* graph, const char* name, int index);
bool has_shape(TF_Graph* graph, TF_Output output, const int64_t* dims, int rank);

typedef struct Model {
  TF_Graph* graph;
  TF_Session* session;
} Model;

Model open_model(TF_Graph* graph);
void close_model(Model model);

// Feeds the value, if there is one, and deletes it. Both names are of nodes.
TF_Tensor* run(Model model, const char* input, TF_Tensor* value, const char* output);
void run_target(Model model, const char* target);

void test_values(void);
void test_graphs(void);
void test_sessions(void);
void test_saved_models(void);
void test_eager(void);
void test_differences(void);
