fn main() -> std::process::ExitCode {
    rocemon::run()
}
