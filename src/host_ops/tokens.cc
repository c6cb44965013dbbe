#include "host_ops/tokens.h"

#include <map>
#include <mutex>
#include <ranges>

#include "host_ops/unicode.h"
#include "host_ops/utf8.h"

namespace thaw::host_ops {
namespace {

// A token is a run of characters of one kind, less any whitespace that is not kept.
Tensors split_into_runs(const Tensor& characters, const Tensor& row_splits, bool keep_whitespace,
                        FunctionRef<int(int32_t)> kind_of) {
  const Integers given = integers_of(characters, "the characters");
  const Integers rows = row_splits_of(row_splits, characters.size());
  Integers kept, by_token, starts, ends, by_row = {0};
  for (size_t row = 0; row + 1 < rows.size(); ++row) {
    std::optional<int> open_kind;  // Of the last token, while its run lasts.
    for (int64_t i = rows[row]; i < rows[row + 1]; ++i) {
      const auto character = static_cast<int32_t>(given[i]);
      const int kind = kind_of(character);
      if (open_kind != kind) open_kind.reset();
      if (!keep_whitespace && is_whitespace(character)) continue;
      if (!std::exchange(open_kind, kind)) {
        by_token.push_back(std::ssize(kept));
        starts.push_back(i - rows[row]);
        ends.emplace_back();
      }
      kept.push_back(character);
      ends.back() = i + 1 - rows[row];
    }
    by_row.push_back(std::ssize(starts));
  }
  by_token.push_back(std::ssize(kept));
  return {integer_vector(kept, DType::I32), integer_vector(by_token, row_splits.dtype()),
          integer_vector(starts), integer_vector(ends), integer_vector(by_row, row_splits.dtype())};
}

// Shortens the lengths in place.
void share_in_turns(Integers& lengths, int64_t budget) {
  const auto taken_in = [&](int64_t turns) {
    int64_t total = 0;
    for (const int64_t length : lengths) total += std::min(length, turns);
    return total;
  };
  const auto counts = std::views::iota(int64_t{1}, std::ranges::max(lengths) + 1);
  const int64_t whole_turns =
      std::ranges::partition_point(counts, [&](int64_t turns) { return taken_in(turns) <= budget; }) -
      counts.begin();
  int64_t spare = budget - taken_in(whole_turns);
  for (int64_t& length : lengths) {
    if (length > whole_turns) length = whole_turns + (spare-- > 0);
  }
}

}  // namespace

void Tokens::add(std::string text, int64_t start, int64_t end, int64_t id) {
  claim_memory(static_cast<double>(text.size() + sizeof(std::string) + 3 * sizeof id));
  texts_.push_back(std::move(text));
  ids_.push_back(id);
  starts_.push_back(start);
  ends_.push_back(end);
}

void Tokens::truncate(int64_t size) {
  texts_.resize(size);
  for (Integers* part : {&ids_, &starts_, &ends_}) part->resize(size);
}

void Tokens::append(Tokens rows) {
  for (const int64_t split : std::span(rows.row_splits_).subspan(1)) row_splits_.push_back(size() + split);
  std::ranges::move(rows.texts_, std::back_inserter(texts_));
  for (const auto part : {&Tokens::ids_, &Tokens::starts_, &Tokens::ends_})
    std::ranges::copy(rows.*part, std::back_inserter(this->*part));
}

Tensors Tokens::finish() && {
  return {string_vector(std::move(texts_)), integer_vector(ids_), integer_vector(starts_),
          integer_vector(ends_), integer_vector(row_splits_)};
}

Tensors tokenize(const Tensor& text, double cycles_per_byte, FunctionRef<void(int64_t, Tokens&)> split) {
  double bytes = 0;
  for (const std::string& item : text.values<std::string>()) bytes += static_cast<double>(item.size());
  std::map<int64_t, Tokens> shares;
  std::mutex mutex;
  const double cycles = kCyclesPerString + cycles_per_byte * bytes / std::max<double>(text.size(), 1);
  for_each_range(text.size(), cycles, [&](int64_t first, int64_t end) {
    Tokens share;
    for (int64_t i = first; i < end; ++i) split(i, share);
    const std::lock_guard lock(mutex);
    shares[first] = std::move(share);
  });
  Tokens all;
  for (auto& [first, share] : shares) all.append(std::move(share));
  return std::move(all).finish();
}

Tensors split_at_characters(const Tensor& text, std::string_view separators) {
  return tokenize(text, 20, [&](int64_t row, Tokens& tokens) {
    const std::string_view item = text.data<std::string>()[row];
    int64_t start = 0;
    for (std::string_view rest = item; !rest.empty();) {
      const int64_t end = rest.data() - item.data();
      const auto character = static_cast<uint32_t>(take_utf8(rest));
      if (character / 8 >= separators.size() || (separators[character / 8] >> character % 8 & 1) == 0)
        continue;
      // TF Text leaves all but the last byte of a separator on the token before it.
      const int64_t next = rest.data() - item.data();
      if (end > start) tokens.add_part(item, start, next - 1);
      start = next;
    }
    if (start < std::ssize(item)) tokens.add_part(item, start, std::ssize(item));
    tokens.end_row();
  });
}

Tensors split_at_whitespace(const Tensor& characters, const Tensor& row_splits) {
  return split_into_runs(characters, row_splits, false, [](int32_t one) { return int{is_whitespace(one)}; });
}

Tensors split_by_script(const Tensor& characters, const Tensor& row_splits, bool keep_whitespace) {
  return split_into_runs(characters, row_splits, keep_whitespace, [&](int32_t one) {
    constexpr int kNoScript = -2;
    return keep_whitespace && is_whitespace(one) ? kNoScript : script_of(one);
  });
}

Tensors trim_in_turns(std::span<const Tensor> values, std::span<const Tensor> row_splits, int64_t budget) {
  std::vector<Integers> given, kept(values.size(), {0});
  for (size_t i = 0; i < values.size(); ++i) {
    given.push_back(row_splits_of(row_splits[i], values[i].size()));
    if (given[i].size() != given[0].size()) fail("the segments to trim differ in their number of rows");
  }
  for (size_t row = 0; row + 1 < given.at(0).size(); ++row) {
    Integers lengths;
    for (const Integers& splits : given) lengths.push_back(splits[row + 1] - splits[row]);
    share_in_turns(lengths, budget);
    for (size_t i = 0; i < kept.size(); ++i) kept[i].push_back(kept[i].back() + lengths[i]);
  }
  Tensors results;
  for (const Integers& splits : kept) results.push_back(integer_vector(splits));
  return results;
}

}  // namespace thaw::host_ops
