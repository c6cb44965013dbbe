// client GRAPH THREADS SECONDS INPUT OUTPUT SIZE... runs a frozen graph on one float tensor. It prints the
// norm of the output, and then calls for that long and prints the mean seconds of a call. With THAW_API it
// uses Thaw's own C interface, and otherwise TensorFlow's.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const char *input_name, *output_name;
static int64_t shape[8];
static int rank;
static float* elements;
static size_t length = sizeof(float);

static void stop(const char* message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static void print_norm(const float* values, size_t bytes) {
  double sum = 0;
  for (size_t i = 0; i < bytes / sizeof *values; ++i) sum += (double)values[i] * values[i];
  printf("%.9g\n", sqrt(sum));
  fflush(stdout);
}

#ifdef THAW_API

#include "thaw/thaw.h"

static thaw_model* model;

static void check(thaw_error* error) {
  if (error) stop(thaw_error_message(error));
}

static void load(const char* path, int threads) {
  const thaw_load_options options = {.size = sizeof options, .threads = threads};
  check(thaw_model_load(path, &options, &model));
}

static void call(int prints) {
  const thaw_tensor feed = {input_name, THAW_FLOAT32, rank, shape, elements, length};
  const char* outputs[] = {output_name, NULL};
  const thaw_run_options options = {.size = sizeof options, .outputs = outputs};
  thaw_results* results;
  check(thaw_model_run(model, &feed, 1, &options, &results));
  if (prints) print_norm(thaw_results_at(results, 0)->data, thaw_results_at(results, 0)->byte_size);
  thaw_results_free(results);
}

#else

#include "tensorflow/c/c_api.h"

static TF_Status* status;
static TF_Session* session;
static TF_Output input, output;

static void check(void) {
  if (TF_GetCode(status) != TF_OK) stop(TF_Message(status));
}

static void import(TF_Graph* graph, const char* path) {
  FILE* file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END) != 0) stop("the graph cannot be read");
  const size_t size = ftell(file);
  void* bytes = malloc(size);
  rewind(file);
  const TF_Buffer buffer = {bytes, fread(bytes, 1, size, file), NULL};
  TF_GraphImportGraphDef(graph, &buffer, TF_NewImportGraphDefOptions(), status);
  check();
  free(bytes);
}

static void load(const char* path, int threads) {
  status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  import(graph, path);
  input.oper = TF_GraphOperationByName(graph, input_name);
  output.oper = TF_GraphOperationByName(graph, output_name);
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char config[] = {0x10, (char)threads};  // intra_op_parallelism_threads.
  TF_SetConfig(options, config, sizeof config, status);
  session = TF_NewSession(graph, options, status);
  check();
}

static void keep(void* data, size_t size, void* context) { (void)data, (void)size, (void)context; }

static void call(int prints) {
  TF_Tensor *feed = TF_NewTensor(TF_FLOAT, shape, rank, elements, length, keep, NULL), *result;
  TF_SessionRun(session, NULL, &input, &feed, 1, &output, &result, 1, NULL, 0, NULL, status);
  check();
  if (prints) print_norm(TF_TensorData(result), TF_TensorByteSize(result));
  TF_DeleteTensor(result);
  TF_DeleteTensor(feed);
}

#endif

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static double mean_seconds(double duration) {
  const double start = now();
  long calls = 0;
  for (; now() - start < duration; ++calls) call(0);
  return (now() - start) / calls;
}

int main(int argc, char** argv) {
  if (argc < 6 || argc > 14) stop("usage: client GRAPH THREADS SECONDS INPUT OUTPUT SIZE...");
  input_name = argv[4];
  output_name = argv[5];
  for (; 6 + rank < argc; ++rank) length *= shape[rank] = atoll(argv[6 + rank]);
  if (posix_memalign((void**)&elements, 64, length) != 0) stop("out of memory");
  for (size_t i = 0; i < length / sizeof *elements; ++i) elements[i] = (float)(i * 37 % 101) / 101;

  load(argv[1], atoi(argv[2]));
  call(1);
  mean_seconds(atof(argv[3]) / 4);  // To warm up.
  printf("%.9g\n", mean_seconds(atof(argv[3])));
  return 0;
}
