// The files that hold inputs: .npy, .npz, images and tables.

#include "io/npy.h"
#include "io/values.h"
#include "support.h"

namespace thaw::fuzz {

void try_input(std::string_view input) {
  constexpr DType kTypes[] = {DType::F32, DType::U8, DType::I64, DType::String};
  const std::string path =
      write_scratch("value.csv", input);  // The other formats are known by their content.
  if (input.starts_with("PK")) {
    io::read_npz(path);
  } else {
    const DType dtype = kTypes[input.size() % std::size(kTypes)];
    io::ValueOptions options{.pixels = "0..1"};
    if (dtype == DType::String) options.table.header_lines = 0;
    io::read_value(path, {dtype}, options);
  }
}

}  // namespace thaw::fuzz
