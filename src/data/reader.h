#pragma once

// Streams a user's data as examples, whatever holds them. Reading has two halves, so that threads can share
// it: a Reader cuts the data into chunks, in order and cheaply, and any thread then decodes a chunk.

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "io/values.h"

namespace thaw::data {

// One value that is wanted of each example: a model's input, say, or a target to train on.
struct Field {
  enum class Need : uint8_t {
    Required,
    Optional,  // The data may lack it. Its tensor is then undefined.
    Feature,   // Likewise, and an empty cell or a null gives no values.
  };

  // Whether the input takes these [examples, ...] as they are, and not one by one.
  bool takes_batch(const Tensor& values) const { return !shape || std::ssize(*shape) == values.rank(); }

  std::string name;
  DType dtype = DType::F32;

  // As a model declares it, so mostly with a first axis that counts examples. Values come as
  // [examples, ...] in any case: if they have one axis more than this, the input takes one example alone.
  PartialShape shape;

  Need need = Need::Required;

  // If there are any, the field is a serialised tf.Example, which is made of these unless the data holds it.
  std::vector<Field> features;

  // The headings of the columns that the model was trained on, if it records them.
  std::vector<std::string> columns;
};

// Examples whose values have the same shapes.
struct Batch {
  std::vector<int64_t> rows;   // Their positions in the chunk, ascending.
  std::vector<Tensor> values;  // [rows, ...] for each field.
};

// Each row of a chunk is in one batch, or has a fault.
struct Examples {
  std::vector<Batch> batches;
  std::map<int64_t, std::string> faults;  // By row. They do not say where the row is; Chunk::origin() does.

  // For each column to keep, each row's value as the file has it. Undefined where there is none.
  std::vector<std::vector<Tensor>> kept;
};

// Where an output has the path of an example that is a file.
inline constexpr const char* kFileColumn = "file";

// Consecutive examples, not yet decoded. It may outlive its reader.
class Chunk {
 public:
  virtual ~Chunk() = default;

  virtual int64_t size() const = 0;
  virtual Examples decode() const = 0;

  // For a message, as in `"people.csv", line 7`.
  virtual std::string origin(int64_t row) const = 0;

  // The path, if the example is a file of its own.
  virtual std::string file(int64_t /*row*/) const { return ""; }
};

struct ReadOptions {
  std::vector<std::string> keep;  // Names of columns to pass on.
  io::TableFormat table;

  // How pictures become floats. If it is empty and some do, `shown_pixels` is asked, once for a reader.
  std::string pixels;
  std::function<std::string(const Field&)> shown_pixels;

  int sample_rate = 0;  // That every WAV file must have. By default, the first one's.

  // Gets a line for each choice made on the user's behalf, while a reader is being opened.
  std::function<void(const std::string&)> note = [](const std::string&) {};

  // Gets the headings of the columns that a model's only input takes from a table.
  std::function<void(const std::vector<std::string>&)> note_columns = [](const auto&) {};
};

// Throws for what spoils a whole file, such as a missing column. A bad row is a fault in its chunk.
class Reader {
 public:
  virtual ~Reader() = default;

  // The next `count` examples, or as many as the file has left. Null at the end.
  virtual std::unique_ptr<Chunk> read(int64_t count) = 0;

  // From 0 to 1.
  virtual double share_read() const = 0;

  // Whether each example is a file of its own.
  virtual bool reads_files() const { return false; }

  // If not, a range of pixels would scale nothing.
  virtual bool may_hold_pictures() const { return reads_files(); }
};

// The examples in each path in turn: a folder, a list of files (.txt or a table), a picture, a WAV file, a
// table, JSON Lines, TFRecords, a .npy or a .npz file. They are all files of their own, or none is.
std::unique_ptr<Reader> open_reader(const std::vector<std::string>& paths, const std::vector<Field>& fields,
                                    const ReadOptions& options = {});

// Whether the path is a folder or has the name of a file with many examples.
bool holds_examples(const std::string& path);

// Whether a table names the field's columns, and has others besides.
bool has_own_columns(const std::string& path, const Field& field, const io::TableFormat& format);

// The scalars in a .npz file for fields that are or may be scalars, such as a rate of dropout. Those fields
// are removed, unless none would be left.
std::map<std::string, Tensor> take_settings(const std::string& path, std::vector<Field>& fields);

// All that is left, as one batch. Throws for a bad row, or if shapes differ.
std::vector<Tensor> read_all(Reader& reader);

// The same as the feeds of one call, by name.
std::map<std::string, Tensor> read_feeds(Reader& reader, const std::vector<Field>& fields);

// The fault with the row's origin; and that of the first row that has one.
std::string located(const Chunk& chunk, int64_t row, const std::string& fault);
std::string first_fault(const Chunk& chunk, const Examples& examples);

}  // namespace thaw::data
