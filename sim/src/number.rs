//! Numbers and money as an instance stores, reads and shows them.
//!
//! From ServiceNow's documentation of currency fields: a user's country decides their currency, a read is converted to
//! it, and filters, sorts and aggregates use an amount in the instance's reference currency, kept to four decimals.

use crate::store::Column;

#[derive(Debug)]
pub struct Locale {
    country: &'static str,
    currency: &'static str,
    symbol: &'static str,
    /// What one unit of the reference currency buys. The rates are invented, and never change.
    rate: f64,
    thousands: char,
    point: char,
}

/// The first is the instance's own.
static LOCALES: [Locale; 4] = [
    Locale { country: "US", currency: "USD", symbol: "$", rate: 1.0, thousands: ',', point: '.' },
    Locale { country: "GB", currency: "GBP", symbol: "£", rate: 0.79, thousands: ',', point: '.' },
    Locale { country: "AU", currency: "AUD", symbol: "A$", rate: 1.5, thousands: ',', point: '.' },
    Locale { country: "DE", currency: "EUR", symbol: "€", rate: 0.92, thousands: '.', point: ',' },
];

impl Locale {
    pub fn of(country: &str) -> &'static Self {
        LOCALES.iter().find(|locale| locale.country == country).unwrap_or(&LOCALES[0])
    }

    /// A stored number with this locale's separators.
    pub fn number(&self, stored: &str) -> String {
        let (whole, fraction) = stored.split_once('.').unwrap_or((stored, ""));
        let digits = whole.trim_start_matches('-');
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return stored.to_owned();
        }
        let mut shown = whole[..whole.len() - digits.len()].to_owned();
        for (at, digit) in digits.chars().enumerate() {
            if at > 0 && (digits.len() - at).is_multiple_of(3) {
                shown.push(self.thousands);
            }
            shown.push(digit);
        }
        if !fraction.is_empty() {
            shown.push(self.point);
            shown.push_str(fraction);
        }
        shown
    }

    /// The raw value of a stored amount: a bare number in this locale's currency.
    pub fn amount(&self, stored: &str) -> String {
        let decimals = if self.currency == LOCALES[0].currency { 4 } else { 2 };
        finite(stored).map(|amount| rounded(amount * self.rate, decimals)).unwrap_or_default()
    }

    /// The display value of a stored amount, such as `$1,100.00`. An empty field shows as zero.
    pub fn money(&self, stored: &str) -> String {
        let amount = finite(stored).unwrap_or(0.0) * self.rate;
        let sign = if amount < 0.0 { "-" } else { "" };
        format!("{sign}{}{}", self.symbol, self.number(&format!("{:.2}", amount.abs())))
    }

    /// What is stored for `EUR;12.50`, or for a bare number in this locale's currency.
    pub fn reference_amount(&self, text: &str) -> Option<String> {
        let (currency, amount) = text.split_once(';').unwrap_or((self.currency, text));
        let locale = LOCALES.iter().find(|locale| locale.currency == currency.trim())?;
        Some(rounded(finite(amount)? / locale.rate, 4))
    }
}

fn finite(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

fn rounded(number: f64, decimals: usize) -> String {
    let text = format!("{number:.decimals$}");
    let text = text.trim_end_matches('0').trim_end_matches('.');
    if text == "-0" { "0".to_owned() } else { text.to_owned() }
}

/// What a numeric column keeps of a number. The documentation of field types gives a decimal two places and a float
/// seven.
pub fn stored(column: &Column, text: &str) -> Option<String> {
    match column.internal_type.as_str() {
        "decimal" | "percent_complete" => Some(rounded(finite(text)?, 2)),
        "float" => Some(rounded(finite(text)?, 7)),
        _ => Some(text.trim().parse().ok().or_else(|| Some(finite(text)? as i64))?.to_string()),
    }
}
