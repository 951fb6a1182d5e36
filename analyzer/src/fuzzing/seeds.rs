//! The inputs that fuzzing starts from. Running them here keeps the targets working between fuzzing runs.

use std::fs;
use std::path::Path;

/// `cargo xtask fuzz` names a folder to save them in.
fn run_and_save(name: &str, target: fn(&[u8]), seeds: &[Vec<u8>]) {
    let corpus = std::env::var_os("ROCEMON_FUZZ_CORPUS").map(|corpora| Path::new(&corpora).join(name));
    for (number, seed) in seeds.iter().enumerate() {
        target(seed);
        if let Some(corpus) = &corpus {
            fs::create_dir_all(corpus).unwrap();
            fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

#[test]
fn captures() {
    run_and_save("captures", super::captures, &crate::source::file::tests::samples());
}

#[test]
fn text_files() {
    let kvp = format!("{:\0<512}{:\0<2048}", "IPoIB_Data", "NUMPAIRS:1|00155D33FF1D:172.16.1.20");
    let files = [
        (0, include_str!("../../tests/files/fixtures/workers.toml")),
        (0, "# hosts\n10.0.0.1\ta alias leaf=1\nfd00::/64 b\n"),
        (0, "Title;\r\nName;IP Address;Rank\r\n\"a;\"\"b\";10.0.0.1/24;1\r\n"),
        (1, include_str!("../../tests/files/fixtures/config.toml")),
        (
            1,
            "from = '2026-03-01T14:05:00+02:00'\nuntil = '2m 30s'\nwebhook = 'http://127.0.0.1/a'\nqpn = 0x3e",
        ),
        (
            2,
            "<a><Instances><Instance rdmaMacAddress='00155D33FF1D' rdmaIPv4Address='10.0.0.1'/></Instances></a>",
        ),
        (3, &kvp),
    ];
    run_and_save(
        "text_files",
        super::text_files,
        &files.map(|(kind, text)| [&[kind], text.as_bytes()].concat()),
    );
}
