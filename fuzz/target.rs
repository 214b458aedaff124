//! Fuzzes the parser that `PARSER` names. Start it with run.sh.

#![no_main]

mod parsers;

use std::sync::LazyLock;

use parsers::{PARSERS, Parser};

static CHOSEN: LazyLock<&Parser> = LazyLock::new(|| {
    let name = std::env::var("PARSER").expect("PARSER names a parser");
    PARSERS.iter().find(|parser| parser.name == name).expect("PARSER names a parser")
});

libfuzzer_sys::fuzz_target!(
    init: for (index, example) in CHOSEN.examples.iter().enumerate() {
        std::fs::write(format!("fuzz/corpus/{}/example-{index}", CHOSEN.name), example).expect("run.sh makes the folder");
    },
    |text: &str| (CHOSEN.check)(text)
);
