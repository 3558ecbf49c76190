//! A real Prometheus on loopback, scraping running taggers.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::helm::items;
use crate::http::{client, send};
use crate::port::Port;
use crate::process::{Process, log_tail};
use crate::reaper::scratch_dir;
use crate::tagger::{Launch, Tagger};
use crate::tools::Tool;
use crate::{tools, wait};

const PROMETHEUS: Tool = Tool {
    program: "prometheus",
    package: "prometheus",
};

#[track_caller]
pub fn promtool() -> Launch {
    Launch::new(tools::promtool().unwrap_or_else(|error| panic!("{error:#}")))
}

pub struct Prometheus {
    _process: Process,
    port: Port,
    _dir: TempDir,
}

impl Prometheus {
    /// Scrapes each tagger with the labels that a ServiceMonitor would give it: `job`, `namespace` and `pod`.
    pub fn scrape(job: &str, namespace: &str, pods: &[(&str, Tagger)]) -> Self {
        let (dir, port) = (scratch_dir(), Port::reserve());
        let target = |(pod, tagger): &(&str, Tagger)| {
            // The operator names the Service in a label that the tagger also uses.
            let labels = json!({"namespace": namespace, "pod": pod, "service": job});
            json!({"targets": [format!("127.0.0.1:{}", tagger.metrics_port)], "labels": labels})
        };
        let targets: Vec<_> = pods.iter().map(target).collect();
        let config = json!({
            "global": {"scrape_interval": "1s"},
            "scrape_configs": [{"job_name": job, "honor_labels": true, "static_configs": targets}],
        });
        fs::write(dir.path().join("prometheus.json"), config.to_string())
            .expect("the scratch directory is writable");

        let mut command = Command::new(
            PROMETHEUS
                .path()
                .unwrap_or_else(|error| panic!("{error:#}")),
        );
        command
            .env_clear()
            .current_dir(dir.path())
            .args(["--config.file=prometheus.json", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let log = dir.path().join("log");
        let process =
            Process::spawn_logged(&mut command, &log).unwrap_or_else(|error| panic!("{error:#}"));
        wait::for_ok("Prometheus to start", || {
            match send(client().get(format!("http://127.0.0.1:{port}/-/ready"))) {
                Ok(reply) if reply.status == 200 => Ok(()),
                _ => Err(log_tail(&log, 10)),
            }
        });
        Self {
            _process: process,
            port,
            _dir: dir,
        }
    }

    /// The labels and value of each series that an instant query returns. Panics on an invalid query.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<(Value, f64)> {
        let request = client()
            .get(format!("http://127.0.0.1:{}/api/v1/query", self.port))
            .query(&[("query", query)]);
        let reply = send(request).expect("Prometheus answers");
        assert_eq!(reply.status, 200, "{query} was refused: {}", reply.body);
        let answer: Value = serde_json::from_str(&reply.body).expect("Prometheus answers in JSON");
        let value = |series: &Value| {
            series["value"][1]
                .as_str()
                .and_then(|text| text.parse().ok())
                .expect("a number")
        };
        items(&answer["data"]["result"])
            .map(|series| (series["metric"].clone(), value(series)))
            .collect()
    }
}
