//! Any text is read without a panic, and strict JSON means what it means to any JSON parser.

#![no_main]

use std::collections::BTreeMap;

use pvc_tagger_core::model::TagFormat;
use pvc_tagger_core::model::TagList;
use pvc_tagger_core::parse::MAX_ENTRIES;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for format in [TagFormat::Json, TagFormat::Csv] {
        let list = TagList::parse(text, format);
        assert!(list.entries.len() <= MAX_ENTRIES);
        assert!(format == TagFormat::Csv || list.unreadable.is_none() || list.entries.is_empty());
        if let Ok(strict) = serde_json::from_str::<BTreeMap<String, String>>(text)
            && strict.len() <= MAX_ENTRIES
        {
            assert_eq!(
                list.entries,
                strict
                    .into_iter()
                    .map(|(key, value)| (key, Ok(value)))
                    .collect()
            );
        }
    }
});
