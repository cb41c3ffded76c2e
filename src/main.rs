fn main() -> std::process::ExitCode {
    csi_lens::main()
}
