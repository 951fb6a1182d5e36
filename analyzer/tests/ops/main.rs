//! The real program as an operator runs it: commands, alerts, settings, the socket and privileges.

mod commands;
mod events;
mod extract;
mod history;
mod hooks;
mod job_log_causes;
mod job_logs;
mod pipes;
mod privileges;
mod readme;
mod recorder;
mod reference;
mod reload;
mod scene;
mod socket;
mod storm;
mod webhook;
mod why;
