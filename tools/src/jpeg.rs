//! Recognising a truncated JPEG file, which the decoder would silently fill with grey.

const END_OF_IMAGE: u8 = 0xd9;

/// Whether the file reaches the marker that ends the picture. Segments are skipped by their lengths,
/// because a thumbnail inside one has such a marker of its own. Data may follow the end.
pub(crate) fn is_complete(mut bytes: &[u8]) -> bool {
    loop {
        bytes = match *bytes {
            [] => return false,
            [0xff, END_OF_IMAGE, ..] => return true,
            // These markers start a segment. The others stand alone, or are part of compressed data.
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => {
                let length = usize::from(u16::from_be_bytes([high, low]));
                bytes.get(2 + length..).unwrap_or_default()
            }
            _ => &bytes[1..],
        };
    }
}
