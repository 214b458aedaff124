//! Reads a `.env` file.
//!
//! Values are literal, as in `docker run --env-file`. The usual libraries expand `$name` and treat `\` as an escape,
//! which silently changes ServiceNow's client secrets and refuses Windows paths.

/// One `NAME=value` of the file.
#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    pub name: String,
    pub value: String,
    pub line: usize,
}

const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// Returns the entries, and a fault for each line that is not one. SettingsError never repeat a value, which may be secret.
pub(super) fn parse(bytes: &[u8]) -> (Vec<Entry>, Vec<String>) {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return (Vec::new(), vec![".env is not UTF-8 text: save it as UTF-8".into()]);
    }
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).zip(1..);
    let (mut entries, mut faults) = (Vec::new(), Vec::new());
    while let Some((content, line)) = lines.next() {
        let content = content.trim();
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        let content =
            ["export ", "set ", "$env:"].iter().find_map(|word| content.strip_prefix(word)).unwrap_or(content);
        let Some((name, rest)) = content.split_once('=').filter(|(name, _)| is_name(name.trim())) else {
            faults.push(format!(".env line {line}: expected NAME=value"));
            continue;
        };
        let name = name.trim().to_ascii_uppercase();
        match value(rest, lines.by_ref().map(|(content, _)| content)) {
            Ok(value) if malformed && value.contains(char::REPLACEMENT_CHARACTER) => {
                faults.push(format!(".env line {line}: the value of {name} is not UTF-8: save the file as UTF-8"));
            }
            Ok(value) => entries.push(Entry { name, value, line }),
            Err(problem) => faults.push(format!(".env line {line}: the value of {name} {problem}")),
        }
    }
    (entries, faults)
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-'))
}

/// A quoted value may go on over `following` lines, as a PEM key does.
fn value<'a>(text: &'a str, following: impl Iterator<Item = &'a str>) -> Result<String, &'static str> {
    let quoted = QUOTES.iter().find_map(|&(open, close)| Some((text.trim_start().strip_prefix(open)?, close)));
    let Some((first, close)) = quoted else {
        let comment = text.match_indices('#').map(|(at, _)| at).find(|&at| text[..at].ends_with(char::is_whitespace));
        return Ok(text[..comment.unwrap_or(text.len())].trim().to_owned());
    };
    let mut value = String::new();
    for line in std::iter::once(first).chain(following) {
        if let Some((inside, after)) = line.split_once(close) {
            let after = after.trim();
            if !after.is_empty() && !after.starts_with('#') {
                return Err("has text after its closing quote: use the other kind of quote around it");
            }
            return Ok(value + inside);
        }
        value.extend([line, "\n"]);
    }
    Err("has no closing quote")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values(bytes: &[u8]) -> Vec<String> {
        let (entries, faults) = parse(bytes);
        assert_eq!(faults, [""; 0]);
        entries.into_iter().map(|entry| format!("{}={}", entry.name, entry.value)).collect()
    }

    #[test]
    fn reads_files_as_people_save_them() {
        let clean = "A=itsm, desk\nB=C:\\certs\\ca.pem\nC=p$ss#1\nD=\n";
        let expected: Vec<_> = clean.lines().collect();
        let typed =
            "\u{feff}# note\r\n\r\nexport A = itsm, desk # why\r\n b=“C:\\certs\\ca.pem”\r\nC='p$ss#1'\rD= # none";
        let utf16: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [clean.as_bytes(), typed.as_bytes(), &utf16] {
            assert_eq!(values(bytes), expected);
        }
        assert_eq!(values(b"K=\"one\r\ntwo\"\nL=3"), ["K=one\ntwo", "L=3"]);
    }

    #[test]
    fn names_each_bad_line_without_its_value() {
        let (_, faults) = parse(b"A: hunter2\nB=\"hunter2\"x\nC=hunter2\xe9\nD='hunter2");
        assert_eq!(faults.len(), 4);
        for (fault, line) in faults.iter().zip(1..) {
            assert!(fault.contains(&format!("line {line}")) && !fault.contains("hunter2"), "{fault}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn a_quoted_value_is_kept_exactly(value in "[^'\r\\x00]{0,40}") {
            prop_assume!(!value.contains('\n'));
            prop_assert_eq!(values(format!("A='{value}'").as_bytes()), [format!("A={value}")]);
        }
    }
}
