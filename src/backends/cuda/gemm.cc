#include "backends/cuda/gemm.h"

#include "backends/cuda/tiling.h"
#include "backends/cuda/writer.h"
#include "base/error.h"

namespace thaw::cuda {
namespace {

constexpr int kLibraryChoices = 3;

void define_result(const Job& job, const Gemm& gemm, int lanes, Writer& writer) {
  gemm.target ? writer.define_plain_store(*gemm.target, gemm.dtype, lanes)
              : writer.define_epilogue(job, lanes);
}

void add_sums(Writer& writer, const Argument& terms, DType dtype, int64_t count, int64_t parts,
              Recipe& recipe) {
  const std::string call =
      fmt::format("map_sums<kLanes, {}, {}>(*this, {});", count, parts, writer.pointer(terms, dtype));
  recipe.launches.push_back(writer.finish("map", call, grid_for(count / lanes_for(count))));
}

void write_tiled(const Job& job, const Gemm& gemm, const Tiling& tiling, Recipe& recipe) {
  const Tile& tile = tiling.tile;
  const DType total = gemm.dtype == DType::F16 ? DType::F32 : gemm.dtype;
  const int lanes = lanes_for(gemm.columns);
  const Grid grid{blocks_of(gemm, tiling), static_cast<int>(32 * tile.warps()), shared_bytes(gemm, tiling)};
  Writer writer;
  const std::string a = writer.pointer(gemm.a.elements, gemm.dtype),
                    b = writer.pointer(gemm.b.elements, gemm.dtype);
  Argument terms;
  if (tiling.parts > 1) {
    terms = recipe.add_scratch(tiling.parts * gemm.result_size() * size_of(total));
    writer.define_plain_store(terms, total, lanes);
  } else {
    define_result(job, gemm, lanes, writer);
  }
  std::string call = fmt::format(
      "gemm<Tile<{}<{}, {}, {}>, {}, {}, {}, {}, {}>,\n      {},\n      {}, {}, {}, kLanes>(*this, {}, {}, "
      "{});",
      tiling.unit->warp_type, name_of(gemm.dtype), tile.warp_rows, tile.warp_columns, tile.warps_m,
      tile.warps_n, tile.slices, tile.depth, tile.stages, gemm.a.type_name, gemm.b.type_name, gemm.batches,
      gemm.is_interleaved, a, b, writer.number(Tensor::scalar<uint32_t>(steps_of(gemm, tiling))));
  constexpr size_t kFitsCache = 10 << 20;
  if (const Tensor* weights = gemm.b.elements.constant(); weights && weights->byte_size() <= kFitsCache)
    call = fmt::format("prefetch_all<{}>({}, {});\n    {}", grid.threads, b, weights->size(), call);
  recipe.launches.push_back(writer.finish(tiling.unit->header, call, grid, tile.resident));
  if (tiling.parts == 1) return;

  Writer adder;
  define_result(job, gemm, lanes_for(gemm.result_size()), adder);
  add_sums(adder, terms, total, gemm.result_size(), tiling.parts, recipe);
}

bool write_blas(const Job& job, const Gemm& gemm, int choice, Recipe& recipe) {
  const std::optional<LibraryCall> call = plan_blas(
      job.gpu,
      {gemm.dtype, allows_tensor_cores(job, gemm.dtype), gemm.batches, gemm.rows, gemm.columns, gemm.depth,
       !gemm.a.is_along_depth, gemm.b.is_along_depth, *gemm.a.batch_stride, *gemm.b.batch_stride},
      choice);
  if (!call) return false;
  const Argument target = gemm.target ? *gemm.target : library_target(job, recipe);
  add_library_call(*call, {gemm.a.elements, gemm.b.elements, target}, recipe);
  if (!gemm.target) finish_library_result(job, target, recipe);
  return true;
}

}  // namespace

GemmOperand Gemm::matrix(const Argument& elements, int64_t its_rows, bool is_along_depth,
                         int64_t batch_stride, int64_t stride) const {
  const int64_t dense = is_along_depth ? depth : its_rows;
  if (stride == 0) stride = dense;
  return {elements,
          fmt::format("Matrix<{}, {}, {}, {}, {}>", its_rows, depth, is_along_depth, stride, batch_stride),
          is_along_depth, stride == dense ? std::optional(batch_stride) : std::nullopt};
}

std::vector<GemmMethod> gemm_methods(const Job& job, const Gemm& gemm, size_t tilings) {
  std::vector<GemmMethod> methods;
  for (const Tiling& tiling : tilings_for(job, gemm, tilings)) {
    const Tile& tile = tiling.tile;
    methods.push_back(
        {fmt::format("{} {}x{}x{}/{}{}", tiling.unit->name, tile.rows(), tile.columns(), tile.depth,
                     tile.warps(), tiling.parts > 1 ? fmt::format(" in {} parts", tiling.parts) : ""),
         tiling.seconds, [&job, tiling](const Gemm& product, Recipe& recipe) {
           write_tiled(job, product, tiling, recipe);
           return true;
         }});
  }
  const bool suits_blas = gemm.a.batch_stride && gemm.b.batch_stride &&
                          (!gemm.is_interleaved || gemm.batches == 1) &&
                          (gemm.dtype == DType::F32 || gemm.dtype == DType::F16);
  for (int choice = 0; suits_blas && choice < kLibraryChoices; ++choice) {
    methods.push_back({fmt::format("cuBLASLt {}", choice), methods.back().seconds,
                       [&job, choice](const Gemm& product, Recipe& recipe) {
                         return write_blas(job, product, choice, recipe);
                       }});
  }
  return methods;
}

Argument library_target(const Job& job, Recipe& recipe) {
  const ir::Value result = job.group.head->result();
  return job.group.members.empty() ? Argument::of(result) : recipe.add_scratch(size_in_bytes(result));
}

void finish_library_result(const Job& job, const Argument& target, Recipe& recipe) {
  if (job.group.members.empty()) return;
  const ir::Value result = job.group.head->result();
  Writer writer;
  writer.define_epilogue(job, lanes_for(size_in_elements(result)));
  add_sums(writer, target, result.dtype(), size_in_elements(result), 1, recipe);
}

void add_library_call(const LibraryCall& call, std::vector<Argument> arguments, Recipe& recipe) {
  arguments[2] = arguments[2].written();
  arguments.insert(arguments.begin() + 3, recipe.add_scratch(call.workspace_bytes).written());
  recipe.launches.push_back({.arguments = std::move(arguments), .call = call});
}

}  // namespace thaw::cuda
