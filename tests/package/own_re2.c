// Runs the model that is named. release/try.sh links it with another RE2 than Thaw's, which must not be
// called.

#include <stdio.h>
#include <thaw/thaw.h>

int main(int argc, char** argv) {
  thaw_model* model;
  thaw_results* results;
  thaw_error* error = thaw_model_load(argv[argc - 1], NULL, &model);
  if (!error) error = thaw_model_run(model, NULL, 0, NULL, &results);
  if (error) fprintf(stderr, "error: %s\n", thaw_error_message(error));
  return error != NULL;
}
