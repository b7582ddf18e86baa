#[path = "../link.rs"]
mod link;

fn main() -> std::io::Result<()> {
    link::link_to_libthalloc("libthalloc_thc_preload.so")
}
