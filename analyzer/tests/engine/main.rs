//! The parser, `step` and the judge, through the real program.

mod causes;
mod coverage;
mod diagnoses;
mod differential;
mod fast_path;
mod jobs;
mod large_jobs;
mod lifecycle;
mod mirrors;
mod parser;
mod replay;
mod samples;
mod scale;
mod scenarios;
mod script;
mod sflow;
mod simulation;
mod storage;
mod taps;
mod thin;
