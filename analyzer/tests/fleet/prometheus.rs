//! A Prometheus of the test's own, on the loopback of the test's network namespace.

use std::path::Path;
use std::process::Command;

use rocemon_testkit::monitor::http_get;
use rocemon_testkit::process::{Running, eventually};
use serde_json::{Value, json};

const ADDRESS: &str = "127.0.0.1:9090";

pub struct Prometheus {
    _process: Running,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    pub fn start(targets: &[&str], rules: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        // JSON is YAML too.
        let settings = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [rules],
            "scrape_configs": [{ "job_name": "rocemon", "static_configs": [{ "targets": targets }] }],
        });
        std::fs::write(folder.path().join("prometheus.yml"), settings.to_string()).unwrap();
        let process = Running::start(
            Command::new("prometheus")
                .args([
                    "--config.file=prometheus.yml",
                    "--storage.tsdb.path=data",
                    "--web.listen-address",
                    ADDRESS,
                ])
                .current_dir(&folder),
        );
        let is_ready = |response: String| response.contains("is Ready");
        eventually("Prometheus is ready", || {
            http_get(&format!("http://{ADDRESS}/-/ready"), &[]).is_ok_and(is_ready)
        });
        Self { _process: process, _folder: folder }
    }

    /// What a query gives now. It must parse.
    pub fn values(&self, query: &str) -> Vec<f64> {
        let response = http_get(&format!("http://{ADDRESS}/api/v1/query"), &[("query", query)]).unwrap();
        let response: Value = serde_json::from_str(&response).unwrap();
        assert_eq!(response["status"], "success", "{query}: {response}");
        let series = response["data"]["result"].as_array().unwrap();
        series.iter().map(|it| it["value"][1].as_str().unwrap().parse().unwrap()).collect()
    }
}
