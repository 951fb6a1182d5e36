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
