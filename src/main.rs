fn main() -> std::process::ExitCode {
    tend::cli::main(std::env::args_os().collect())
}
