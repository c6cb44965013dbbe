#include "train/job.h"

#include "base/error.h"
#include "io/file.h"
#include "session/results.h"
#include "train/features.h"
#include "train/task.h"

namespace thaw::train {
namespace {

std::vector<ResultFile> result_files(const Job& job) {
  return {{job.save, {}, ResultFile::Kind::SavedModel},
          {job.json, {".json"}},
          {job.html, {".html", ".htm"}},
          {job.resume, {".npz"}, ResultFile::Kind::Resumed}};
}

Dataset without_inputs(Dataset data) {
  for (Examples* part : {&data.train, &data.validation, &data.test}) *part = {.labels = part->labels};
  return data;
}

void train_epochs(Trainer& trainer, Report& report, Observer& observer, Ranks ranks) {
  report.results.epochs = trainer.epochs();
  observer.on_start(report);
  for (bool goes_on = true; goes_on && !trainer.finished();) {
    trainer.run_epoch([&](const Progress& progress) { observer.on_progress(report, progress); });
    report.results = {trainer.epochs(), trainer.kept_epoch()};
    goes_on = observer.on_epoch(report);
    ranks.broadcast(std::span(&goes_on, 1));
  }
  report.results.kept_epoch = trainer.kept_epoch();
}

}  // namespace

Report run_job(const Job& job, Observer& leaders_observer, Ranks ranks) {
  Observer silent;
  Observer& observer = ranks.leads() ? leaders_observer : silent;
  const io::OverwriteGuard guard =
      reserve_results(ranks.leads() ? result_files(job) : std::vector<ResultFile>());
  Task task = prepare_task(job, ranks, [&](const std::string& text) { observer.on_note(text); });
  Report report{task.title, task.options, job.data, without_inputs(task.data)};

  // Pictures that change in each epoch have no lasting features.
  const Trainable* head =
      task.loaded && !task.options.augmentation.is_wanted() ? task.loaded->lone_head() : nullptr;
  if (head)
    task.data = as_features(*task.loaded, task.data, task.options, ranks,
                            [&](double share) { observer.on_features(share); });
  Trainer trainer(head ? *head : *task.model, task.data, task.options, ranks);
  report.weights = trainer.weight_count();
  report.steps_per_epoch = trainer.steps_per_epoch();
  report.ranks = ranks.size();
  if (trainer.steps_done() > 0)
    observer.on_note(fmt::format("resuming {} after step {}", quote(job.resume), trainer.steps_done()));

  train_epochs(trainer, report, observer, ranks);
  if (task.data.test.count() > 0 && trainer.steps_done() % trainer.steps_per_epoch() == 0)
    report.results.test = trainer.evaluate(task.data.test);
  report.profile = trainer.profile();
  observer.on_finish(report);
  if (!ranks.leads()) return report;

  if (!job.save.empty()) task.model->save(trainer.weights(), report.data, job.save);
  if (!job.json.empty()) io::write_file(job.json, report_json(report));
  if (!job.html.empty()) io::write_file(job.html, report_html(report));
  return report;
}

}  // namespace thaw::train
