// Versions, policies, labels and reloads.

#include "io/message_writer.h"
#include "serve/support.h"

namespace thaw::serve {
namespace {

namespace fs = std::filesystem;

class Versions : public Served {
 protected:
  // The factor of the version that answers, or the HTTP status.
  std::string factor(const std::string& model = "m") {
    const std::string answer = predict(R"({"inputs": [1]})", model);
    return answer.starts_with("200") ? answer.substr(answer.find('[') + 1, 1) : answer.substr(0, 3);
  }

  std::string states() {
    catalog->refresh();
    catalog->collect();
    std::string text;
    for (const auto& [version, state, status] : catalog->statuses({"m"}))
      text += fmt::format("{}{} ", version,
                          !status.ok()                       ? "!"
                          : state == VersionState::Available ? "+"
                                                             : "-");
    return text;
  }

  std::vector<ModelConfig> config(const std::string& rest) {
    return read_model_configs(write(
        "models.config",
        fmt::format("model_config_list: {{ config {{ name: 'm', base_path: '{}' # A comment.\n {} }} }}",
                    path("m"), rest)));
  }
};

TEST_F(Versions, TheHighestIsServedAndToDeleteItRollsBack) {
  serve(scaling_by(1));
  write("m/notes.txt", "");
  write("m/0010/graph.pbtxt", scaling_by(2));
  add_version(9, scaling_by(3));
  EXPECT_EQ(states(), "10+ 1- ");
  EXPECT_EQ(factor() + factor("m/versions/10") + factor("m/versions/1"), "22404");
  fs::remove_all(path("m/0010"));
  EXPECT_EQ(states(), "10- 9+ 1- ");
  EXPECT_EQ(factor(), "3");

  fs::rename(path("m"), path("away"));
  EXPECT_EQ(states(), "10- 9+ 1- ");
  fs::create_directory(path("m"));
  EXPECT_EQ(states(), "10- 9- 1- ");
  EXPECT_HOLDS(predict("{}"), "Servable not found for request: Latest(m)");
  EXPECT_HOLDS(get("/health"), "503");
}

TEST_F(Versions, OneThatIsBrokenNeverReplacesAGoodOne) {
  serve(scaling_by(1));
  fs::create_directory(path("m/2"));
  add_version(3, "node { name: ");
  add_version(4, placeholder("x", {-1}) + node("y", "NoSuchOp", {"x"}));
  EXPECT_EQ(states(), "4! 3! 2! 1+ ");
  EXPECT_HOLDS(get("/v1/models/m/versions/4"), "NoSuchOp");
  start();
  EXPECT_EQ(factor(), "1");

  fs::remove_all(path("m/1"));
  EXPECT_EQ(states(), "4! 3! 2! 1+ ");
  add_version(3, scaling_by(3));
  EXPECT_EQ(states(), "4! 3+ 2! 1- ");
  add_version(3, "half");
  EXPECT_EQ(states(), "4! 3+ 2! 1- ");
  EXPECT_EQ(factor(), "3");
  add_version(3, scaling_by(5));
  catalog->refresh();
  EXPECT_EQ(factor(), "5");
}

TEST_F(Versions, NorDoesOneWhoseWeightsAreHalfCopied) {
  catalog_settings.loader.warms_up = false;
  serve(scaling_by(1));
  const std::string shard = "/variables/variables.data-00000-of-00001",
                    weights = io::read_file(kSavedModel + shard);
  write("m/2/saved_model.pb", io::read_file(kSavedModel + "/saved_model.pb"));
  EXPECT_EQ(states(), "2! 1+ ");
  fs::copy(kSavedModel, path("m/2"), fs::copy_options::recursive | fs::copy_options::skip_existing);
  for (const std::string& part : {weights.substr(0, weights.size() / 2), std::string(weights.size(), '\0')}) {
    write("m/2" + shard, part);
    EXPECT_EQ(states(), "2! 1+ ");
  }
  write("m/2" + shard, weights);
  EXPECT_EQ(states(), "2+ 1- ");
}

TEST_F(Versions, AFirstLoadFailsForGoodAfterItsRetries) {
  catalog_settings.retries = 2;
  catalog_settings.retry_interval = {};
  serve("broken");
  for (int retry = 0; retry < 2; ++retry) {
    EXPECT_FALSE(catalog->shortfall().is_final);
    catalog->refresh();
  }
  EXPECT_TRUE(catalog->shortfall().is_final);
}

TEST_F(Versions, PoliciesAndLabelsChangeTogetherOrNotAtAll) {
  for (const int version : {1, 2, 3}) add_version(version, scaling_by(version));
  start(config("model_version_policy { latest { num_versions: 2 } } version_labels { key: 'a b' value: 2 }"));
  EXPECT_EQ(states(), "3+ 2+ ");
  EXPECT_EQ(factor("m/labels/a%20b") + factor("m/labels/other"), "2400");

  EXPECT_ERROR(
      catalog->configure(config("model_version_policy { all {} } version_labels { key: 'a b' value: 4 }")),
      "not available");
  EXPECT_EQ(states(), "3+ 2+ 1- ");
  catalog->configure(
      config("model_version_policy { specific { versions: 1 versions: 7 } } version_labels { key: 'a b' "
             "value: 1 }"));
  EXPECT_EQ(factor("m/labels/a%20b") + factor(), "11");
  catalog->configure({});
  EXPECT_EQ(states(), "3- 2- 1- ");
  EXPECT_HOLDS(get("/v1/models"), R"("models": [])");
}

TEST_F(Versions, AReloadThatWouldServeTheWrongModelOrNoneChangesNothing) {
  serve(scaling_by(1));
  add_version(1, "broken", "bad");
  add_version(1, scaling_by(2), "good");
  EXPECT_ERROR(catalog->configure({{"m", path("missing")}}), "cannot read the base path");
  EXPECT_ERROR(catalog->configure({{"m", path("bad")}}), "no version to serve");
  EXPECT_ERROR(catalog->configure({{"m", path("good/1")}}), "is itself a model");
  EXPECT_ERROR(catalog->configure(config("model_version_policy { specific { versions: 5 } }")),
               "that the policy lists");
  EXPECT_ERROR(catalog->configure({{"other", path("bad")}}, Catalog::Newcomers::MustLoad),
               "no version to serve");
  EXPECT_EQ(states(), "1+ ");
  EXPECT_EQ(factor(), "1");
  catalog->configure({{"m", path("good")}, {"later", path("missing")}});
  EXPECT_EQ(factor(), "2");
}

TEST_F(Versions, OnlyTheModelsOwnFilesHaveItLoadedAgain) {
  for (const int factor : {1, 2}) {
    add_version(factor, scaling_by(factor), "store");
    fs::last_write_time(path(fmt::format("store/{}/graph.pbtxt", factor)),
                        fs::file_time_type::clock::from_sys(std::chrono::system_clock::time_point()));
  }
  const auto link_to = [&](const std::string& target) {
    fs::create_directories(path("m"));
    fs::remove(path("m/1"));
    fs::create_directory_symlink(path(target), path("m/1"));
  };
  link_to("store/1");
  start();
  const std::shared_ptr<Servable> first = catalog->find({"m"});
  for (const char* stray : {"m/1/.DS_Store", "m/1/copy.log", "m/1/metadata.json", "m/1/assets/.hidden"})
    write(stray, "x");
  catalog->refresh();
  EXPECT_EQ(catalog->find({"m"}), first);
  link_to("store/2");
  catalog->refresh();
  EXPECT_EQ(factor(), "2");
}

TEST_F(Versions, OneThatIsServedOutlivesItsWeightsFile) {
  catalog_settings.loader.warms_up = false;
  fs::create_directories(path("m/1"));
  fs::copy(kSavedModel, path("m/1"), fs::copy_options::recursive);
  start();
  fs::resize_file(path("m/1/variables/variables.data-00000-of-00001"), 1);
  EXPECT_EQ(states(), "1+ ");
  const std::shared_ptr<Servable> servable = catalog->find({"m"});
  const Signature& signature = servable->signature("");
  EXPECT_EQ(servable->run({&signature, *zeros_for(signature.inputs, 1000)}, {}).size(),
            signature.outputs.size());
}

TEST_F(Versions, ASlipInAConfigIsNamed) {
  EXPECT_ERROR(config("model_version_polcy { all {} }"), "model_version_polcy");
  EXPECT_ERROR(config("model_platform: 'other'"), "platform");
  EXPECT_ERROR(config("} config { name: 'm' base_path: '/b'"), "two models named");
  EXPECT_ERROR(read_model_configs(write("empty", "")), "no model_config_list");
  EXPECT_ERROR(start({{"m", "s3://bucket/m"}}), "not a local folder");
  EXPECT_ERROR(
      read_batching_parameters(write("b", "max_batch_size { value: 8 } allowed_batch_sizes: [2, 4]")),
      "must rise");
  EXPECT_ERROR(read_batching_parameters(write("b", "max_batch_size { value: 0 }")), "max_batch_size");
  EXPECT_ERROR(read_tls(write("tls", "server_key: 'key.pem'")), "not PEM");
}

TEST_F(Versions, OnlyThisMachineMayReload) {
  serve(scaling_by(1));
  const auto reload_from = [&](const std::string& peer) {
    const std::string no_models = io::MessageWriter().nested(1, io::MessageWriter().text(1, "")).to_string();
    return static_cast<Code>(
        call({"/tensorflow.serving.ModelService/HandleReloadConfigRequest", no_models, peer}).code);
  };
  for (const char* peer : {"ipv4:192.0.2.1:5", "ipv6:%5B::1:2%5D:5", ""})
    EXPECT_EQ(reload_from(peer), Code::PermissionDenied);
  EXPECT_EQ(factor(), "1");
  for (const char* peer : {"ipv4:127.0.0.1:5", "ipv6:%5B::1%5D:5", "unix:"})
    EXPECT_EQ(reload_from(peer), Code::Ok);
  EXPECT_EQ(factor(), "404");
  rpc->allows_remote_reload = true;
  EXPECT_EQ(reload_from("ipv4:192.0.2.1:5"), Code::Ok);
}

TEST_F(Versions, NoRequestIsLostWhileTheyChange) {
  catalog_settings.loader.batching.emplace();
  settings.batch_threads = 2;
  serve(scaling_by(1));
  std::vector<std::jthread> clients;
  for (int i = 0; i < 3; ++i) {
    clients.emplace_back([&] {
      for (std::string seen = "1", now; seen < "9"; seen = now) {
        now = factor();
        ASSERT_TRUE(now.size() == 1 && now >= seen) << now;
      }
    });
  }
  for (int version = 2; version <= 9; ++version) {
    add_version(version, scaling_by(version));
    fs::remove_all(path(fmt::format("m/{}", version - 1)));
    catalog->refresh();
    catalog->collect();
  }
}

}  // namespace
}  // namespace thaw::serve
