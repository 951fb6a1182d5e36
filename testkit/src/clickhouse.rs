//! Debian's ClickHouse server, on the loopback of the test's own network namespace.

use std::process::Command;

use crate::process::{Running, eventually};

pub const SERVER: &str = "http://127.0.0.1:8123";
/// Of the user `writer`. The user `reader` has none, and may only read.
pub const PASSWORD: &str = "s3cret/p@ss";

const SETTINGS: &str = "<yandex>
    <logger><level>error</level><console>1</console></logger>
    <listen_host>127.0.0.1</listen_host><http_port>8123</http_port><tcp_port>9000</tcp_port>
    <path>./data/</path><users_config>users.xml</users_config><timezone>UTC</timezone>
    <mark_cache_size>5368709120</mark_cache_size>
    <remote_servers><two>
        <shard><replica><host>127.0.0.1</host><port>9000</port><default_database>one</default_database></replica></shard>
        <shard><replica><host>127.0.0.1</host><port>9000</port><default_database>two</default_database></replica></shard>
    </two></remote_servers>
</yandex>";

pub struct ClickHouse {
    process: Option<Running>,
    folder: tempfile::TempDir,
}

impl ClickHouse {
    pub fn start() -> Self {
        let user = |name: &str, password: &str, profile: &str| {
            format!(
                "<{name}><password>{password}</password><networks><ip>127.0.0.1</ip></networks>\
                 <profile>{profile}</profile><quota>default</quota></{name}>"
            )
        };
        let users = [
            user("default", "", "default"),
            user("writer", PASSWORD, "default"),
            user("reader", "", "reader"),
        ];
        let users = format!(
            "<yandex><profiles><default/><reader><readonly>2</readonly></reader></profiles>\
             <users>{}</users><quotas><default/></quotas></yandex>",
            users.concat()
        );
        let mut server = Self { process: None, folder: tempfile::tempdir().unwrap() };
        std::fs::write(server.folder.path().join("config.xml"), SETTINGS).unwrap();
        std::fs::write(server.folder.path().join("users.xml"), users).unwrap();
        server.restart();
        server
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) {
        let mut command = Command::new("/usr/sbin/clickhouse-server");
        self.process =
            Some(Running::start(command.arg("--config-file=config.xml").current_dir(&self.folder)));
        wait_until_ready();
    }
}

pub fn wait_until_ready() {
    eventually("ClickHouse is ready", || try_sql("SELECT 1").is_ok());
}

fn try_sql(query: &str) -> Result<String, String> {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let mut response = agent.post(SERVER).send(query).map_err(|error| error.to_string())?;
    let said = response.body_mut().read_to_string().map_err(|error| error.to_string())?;
    if response.status().is_success() { Ok(said.trim().to_owned()) } else { Err(said) }
}

/// It must succeed.
pub fn sql(query: &str) -> String {
    try_sql(query).unwrap_or_else(|said| panic!("{query}: {said}"))
}
