#include "tools/predict/writer.h"

#include "base/error.h"
#include "base/shape.h"

namespace thaw::predict {

std::vector<Heading> headings_of(const Block& block) {
  std::vector<Heading> headings;
  for (const Column& column : block.columns) {
    if (std::ranges::count(headings, column.name, &Heading::name) > 0) fail_as_named_twice(column.name);
    const auto cell = std::ranges::find_if(column.cells, &Tensor::defined);
    headings.push_back(cell == column.cells.end() ? Heading{column.name}
                                                  : Heading{column.name, cell->dtype(), cell->shape()});
  }
  return headings;
}

void fail_as_named_twice(std::string_view column) {
  fail("the output would have two columns named {}\nrename the one in the data, or leave it out of --keep",
       quote(column));
}

Cells::Cells(const Block& block, const std::vector<Heading>& headings) : columns_(headings.size()) {
  for (const Column& column : block.columns) {
    const auto heading = std::ranges::find(headings, column.name, &Heading::name);
    if (heading == headings.end())
      fail("only some rows have the column {}, since an output's shape varies\nleave out --labels and --top",
           quote(column.name));
    columns_[heading - headings.begin()] = &column;
  }
}

void fail_as_uneven(const Heading& heading, const Tensor& cell) {
  fail("{} is {}{} in one row, but {}{} in another\nwrite a .jsonl file, whose rows may differ",
       quote(heading.name), name_of(heading.dtype), to_string(heading.shape), name_of(cell.dtype()),
       to_string(cell.shape()));
}

}  // namespace thaw::predict
