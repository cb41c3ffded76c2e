/// With many calls in flight, glibc's allocator took a fifth of the lens's time. mimalloc is as quick
/// as this one, but stays small only by turning off huge pages, which the plugin would inherit.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    csi_lens::main()
}
