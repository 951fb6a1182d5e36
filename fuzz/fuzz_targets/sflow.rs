#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| rocemon_testkit::fuzz::sflow(input));
