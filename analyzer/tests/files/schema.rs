use std::fs;
use std::path::{Path, PathBuf};

use boon::{Compiler, SchemaIndex, Schemas};
use rocemon::internal::{Alert, History};
use rocemon_engine::model::Snapshot;
use rocemon_testkit::capture::capture;
use rocemon_testkit::sample;
use rocemon_testkit::training::Training;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::{every_sample, fixture, replay, report, run};

pub struct Schema(Schemas, SchemaIndex);

fn published_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../schema/{name}.schema.json"))
}

fn read(path: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// From the model's types. Only what the first release had is required, so that its files fit too.
fn generate<T: JsonSchema>(name: &str) -> Value {
    let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut schema = generator.into_root_schema_for::<T>().to_value();
    let released = fixture(&format!("{name}.schema.json"));
    let Some(released) = released.exists().then(|| read(released)) else { return schema };
    for field in ["title", "description", "required"] {
        schema[field] = released[field].clone();
    }
    for (name, definition) in schema["$defs"].as_object_mut().unwrap() {
        if let Some(required) = released["$defs"][name].get("required") {
            definition["required"] = required.clone();
        }
    }
    schema
}

#[test]
fn the_published_schemas_are_those_of_the_types() {
    for (name, schema) in [
        ("report", generate::<Snapshot>("report")),
        ("event", generate::<Alert>("event")),
        ("history", generate::<History>("history")),
    ] {
        if std::env::var_os("ROCEMON_UPDATE_SCHEMAS").is_some() {
            fs::write(published_path(name), format!("{schema:#}\n")).unwrap();
        }
        assert!(
            read(published_path(name)) == schema,
            "{name} is stale: run this test with ROCEMON_UPDATE_SCHEMAS=1"
        );
    }
}

impl Schema {
    /// The published schemas allow fields that they do not know. Here those are refused, so that none goes out
    /// undescribed.
    pub fn strict(name: &str) -> Self {
        let mut document = read(published_path(name));
        document["additionalProperties"] = false.into();
        let definitions = document["$defs"].as_object_mut().unwrap().values_mut();
        for object in definitions.filter(|definition| definition.get("properties").is_some()) {
            object["additionalProperties"] = false.into();
        }
        Self::compile(document)
    }

    /// As the first release published it.
    pub fn released(name: &str) -> Self {
        Self::compile(read(fixture(&format!("{name}.schema.json"))))
    }

    fn compile(document: Value) -> Self {
        let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
        compiler.enable_format_assertions();
        compiler.add_resource("schema.json", document).unwrap();
        let index = compiler.compile("schema.json", &mut schemas).unwrap();
        Self(schemas, index)
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.0.validate(value, self.1).map_err(|error| format!("{error:#}"))
    }
}

#[test]
fn reports_and_events_of_every_sample_fit_their_schemas() {
    let (reports, events, mut lines) = (Schema::strict("report"), Schema::strict("event"), 0);
    for path in every_sample() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("events");
        assert_eq!(reports.check(&report(replay(&path).arg("--icrc").arg("--events").arg(&file))), Ok(()));
        for line in fs::read_to_string(file).unwrap().lines() {
            assert_eq!(events.check(&serde_json::from_str(line).unwrap()), Ok(()), "{path:?}");
            lines += 1;
        }
    }
    assert!(lines > 10);
}

#[test]
fn reports_of_switchml_the_demo_and_nothing_fit_too() {
    let folder = tempfile::tempdir().unwrap();
    let no_frames = crate::save(&folder, "none", &fs::read(sample("rnr.pcap")).unwrap()[..24]);
    let mut demo = crate::rocemon();
    let commands = [
        &mut replay(no_frames),
        &mut crate::workers::replay_of_switchml(&folder),
        demo.args(["demo", "--duration", "2s"]),
    ];
    for command in commands {
        assert_eq!(Schema::strict("report").check(&report(command)), Ok(()));
    }
}

#[test]
fn a_report_of_endpoint_mode_fits_too() {
    let (folder, mut live) = (tempfile::tempdir().unwrap(), crate::rocemon());
    let port = folder.path().join("sys/class/infiniband/rxe0/ports/1");
    fs::create_dir_all(&port).and_then(|()| fs::write(port.join("state"), "4: ACTIVE")).unwrap();
    crate::save(
        &folder,
        "rdma-qp.json",
        br#"[{"ifname": "rxe0", "lqpn": 17, "type": "RC", "state": "INIT"}]"#,
    );
    let report =
        report(live.args(["live", "--duration", "10ms", "--no-socket", "--root"]).arg(folder.path()));
    assert_eq!(
        (Schema::strict("report").check(&report), &report["queue_pairs"][0]["qpn"]),
        (Ok(()), &json!(17))
    );
}

#[test]
fn the_history_fits_its_schema() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("store");
    let job = capture(Training::with_a_slow_rank().frames());
    run(replay(job.path()).arg("--store").arg(&store));
    let history = report(crate::rocemon().args(["history", "--store"]).arg(&store));
    assert_eq!(Schema::strict("history").check(&history), Ok(()));
    assert!(["diagnoses", "offenders", "jobs"].iter().all(|list| history[list][0].is_object()), "{history}");
}

#[test]
fn what_a_hook_reads_fits_the_event_schema() {
    let folder = tempfile::tempdir().unwrap();
    run(replay(sample("bad-rkey.pcap")).args(["--on-alert", "cat > alert"]).current_dir(&folder));
    let alert = serde_json::from_slice(&fs::read(folder.path().join("alert")).unwrap()).unwrap();
    assert_eq!(Schema::strict("event").check(&alert), Ok(()));
}

#[test]
fn the_schema_refuses_a_wrong_report() {
    let (schema, good) = (Schema::strict("report"), report(&mut replay(sample("wrap-loss.pcap"))));
    let mistakes = [
        ("/incidents/0/kind", json!("lost")),
        ("/flows/0/qpn", json!("0x3e")),
        ("/time", json!("noon")),
        ("/totals", json!({})),
    ];
    for (pointer, wrong) in mistakes {
        let mut bad = good.clone();
        *bad.pointer_mut(pointer).unwrap() = wrong;
        assert!(schema.check(&bad).is_err(), "{pointer}");
    }
}
