//! Amounts of money. A read is converted to the reader's currency and has no code, while filters and the Aggregate API
//! work in the instance's reference currency.

use std::borrow::Cow;

use async_trait::async_trait;

use super::number::read_decimal;
use crate::error::{Error, Result};
use crate::query::{Clause, Op, Term};
use crate::read::Cell;
use crate::text::quoted;
use crate::value::clock::Clock;
use crate::value::field_type::{not, only, refuse_partial};
use crate::value::{Field, FieldType, Measures, Stored};

/// The currency that a user's country gives them.
const CURRENCIES: [(&str, &str); 24] = [
    ("USD", "US"),
    ("EUR", "AT BE BG CY DE EE ES FI FR GR HR IE IT LT LU LV MT NL PT SI SK"),
    ("GBP", "GB"),
    ("AUD", "AU"),
    ("BRL", "BR"),
    ("CAD", "CA"),
    ("CHF", "CH"),
    ("CNY", "CN"),
    ("CZK", "CZ"),
    ("DKK", "DK"),
    ("HKD", "HK"),
    ("HUF", "HU"),
    ("ILS", "IL"),
    ("INR", "IN"),
    ("JPY", "JP"),
    ("KRW", "KR"),
    ("MXN", "MX"),
    ("NOK", "NO"),
    ("NZD", "NZ"),
    ("PLN", "PL"),
    ("SEK", "SE"),
    ("SGD", "SG"),
    ("TRY", "TR"),
    ("ZAR", "ZA"),
];
/// Each symbol with the currencies that use it. The first is meant, unless the user's own is another of them.
const SYMBOLS: [(&str, &str); 15] = [
    ("$", "USD AUD CAD HKD MXN NZD SGD"),
    ("US$", "USD"),
    ("A$", "AUD"),
    ("AU$", "AUD"),
    ("C$", "CAD"),
    ("CA$", "CAD"),
    ("HK$", "HKD"),
    ("NZ$", "NZD"),
    ("R$", "BRL"),
    ("S$", "SGD"),
    ("€", "EUR"),
    ("£", "GBP"),
    ("¥", "JPY CNY"),
    ("₹", "INR"),
    ("₩", "KRW"),
];
/// An amount is shown to the cent.
const HALF_A_CENT: f64 = 0.005;
/// A row is converted at today's rate and filtered at that of its day, so it proves a dropped term only if it is this
/// many times off.
const RATE_DRIFT: f64 = 2.0;

#[derive(Debug)]
pub struct Money;

struct Amount {
    /// Absent for the user's own currency.
    currency: Option<String>,
    number: String,
}

impl Amount {
    /// Reads `99.50`, `$1,100.00`, `1.012,00 €`, `EUR 12.50` or `EUR;12.50`.
    fn read(typed: &str, own_currency: Option<&str>) -> Result<Self> {
        let refuse = || not(typed, "an amount such as 99.50, $500 or EUR 12.50");
        let first = typed.find(|c: char| c.is_ascii_digit() || c == '.').ok_or_else(refuse)?;
        let last = typed.rfind(|c: char| c.is_ascii_digit()).filter(|last| *last >= first).ok_or_else(refuse)?;
        let sign = if typed[..first].contains(['-', '\u{2212}']) { "-" } else { "" };
        let digits = &typed[first..=last];
        let around = [&typed[..first], &typed[last + 1..]].concat().to_uppercase();
        let mark = around.trim_matches(|c: char| c.is_whitespace() || "-\u{2212};".contains(c));
        // Beside a currency, `1.500` is as likely to be fifteen hundred.
        if !mark.is_empty() && !typed.contains(';') && is_dot_ambiguous(digits) {
            return Err(Error::invalid(format!("{} is ambiguous. Give two decimals or none.", quoted(typed))));
        }
        let currency = match SYMBOLS.iter().find(|(symbol, _)| *symbol == mark) {
            _ if mark.is_empty() => None,
            Some((_, codes)) => Some(own_currency.filter(|own| codes.contains(own)).unwrap_or(&codes[..3]).into()),
            None if mark.len() == 3 && mark.bytes().all(|byte| byte.is_ascii_uppercase()) => Some(mark.into()),
            None => return Err(refuse()),
        };
        Ok(Self { currency, number: read_decimal(&format!("{sign}{digits}"), true)? })
    }

    fn quantity(&self) -> f64 {
        self.number.parse().unwrap_or_default()
    }
}

fn is_dot_ambiguous(digits: &str) -> bool {
    let parts = digits.split_once('.').filter(|(whole, _)| whole.len() <= 3 && *whole != "0");
    parts.is_some_and(|(_, fraction)| fraction.len() == 3)
}

fn currency_of(country: &str) -> Option<&'static str> {
    CURRENCIES.iter().find(|(_, countries)| countries.split(' ').any(|known| known == country)).map(|(code, _)| *code)
}

#[async_trait]
impl FieldType for Money {
    fn show<'a>(&self, cell: Cell<'a>, _: &Clock) -> Cow<'a, str> {
        cell.label().into()
    }

    async fn read(&self, field: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        let amount = Amount::read(typed, currency_of(&field.session.identity().await?.country))?;
        Ok(match amount.currency {
            Some(code) => Stored::labelled(format!("{code};{}", amount.number), format!("{code} {}", amount.number)),
            None => Stored::plain(amount.number),
        })
    }

    /// An amount that was sent in another currency comes back converted, and only its sign can be compared.
    fn is_stored_as(&self, sent: &str, stored: Cell<'_>) -> bool {
        let (Ok(sent), Some(held)) = (Amount::read(sent, None), self.quantity(stored.value)) else {
            return sent.is_empty() && self.quantity(stored.value).is_none_or(|held| held == 0.0);
        };
        let shown_in = Amount::read(stored.display, None).ok().and_then(|shown| shown.currency);
        if sent.currency.is_some() && sent.currency != shown_in {
            return sent.quantity().partial_cmp(&0.0) == held.partial_cmp(&0.0);
        }
        (sent.quantity() - held).abs() <= HALF_A_CENT
    }

    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        refuse_partial(term)?;
        let identity = field.session.identity().await?;
        let own = currency_of(&identity.country);
        let mut amounts = term.values.iter().map(|typed| Amount::read(typed, own)).collect::<Result<Vec<_>>>()?;
        for amount in amounts.iter_mut().filter(|amount| amount.currency.is_none()) {
            // Without a country the user has the reference currency, and a bare number can mean nothing else.
            if own.is_none() && !identity.country.is_empty() {
                return Err(Error::invalid(format!("give the currency too, as in EUR {}.", amount.number)));
            }
            amount.currency = own.map(String::from);
        }
        let bound = |op: Op, amount: &Amount, slack: f64| bound(field, op, amount, slack, own);
        let at_least = |amount| bound(Op::Ge, amount, -HALF_A_CENT);
        let at_most = |amount| bound(Op::Le, amount, HALF_A_CENT);
        let above = |amount| bound(Op::Gt, amount, HALF_A_CENT);
        let below = |amount| bound(Op::Lt, amount, -HALF_A_CENT);
        Ok(match (term.op, &amounts[..]) {
            (Op::Ge, [amount]) => only(at_least(amount)),
            (Op::Le, [amount]) => only(at_most(amount)),
            (Op::Gt, [amount]) => only(above(amount)),
            (Op::Lt, [amount]) => only(below(amount)),
            (Op::Between, [from, to]) => vec![vec![at_least(from)], vec![at_most(to)]],
            (Op::Eq | Op::In, [amount]) => vec![vec![at_least(amount)], vec![at_most(amount)]],
            (Op::Ne | Op::NotIn, _) => amounts.iter().map(|amount| vec![below(amount), above(amount)]).collect(),
            _ => return Err(Error::invalid("compare with one amount at a time, joined by ^OR.")),
        })
    }

    fn of_quantity(&self, amount: f64) -> String {
        format!("{amount:.4}")
    }

    fn measures(&self) -> Measures {
        Measures::AllFromRows
    }
}

/// One comparison with an amount, written as the filter builder writes it.
fn bound(field: Field<'_>, op: Op, amount: &Amount, slack: f64, own_currency: Option<&str>) -> Term {
    let limit = amount.quantity() + slack;
    let number = Money.of_quantity(limit);
    let term = match &amount.currency {
        Some(code) => {
            let Field { table, name, .. } = field;
            Term::script(name, op, format!("javascript:global.getCurrencyFilter('{table}','{name}','{code};{number}')"))
        }
        None => Term::new(field.name, op, number),
    };
    if amount.currency.as_deref() != own_currency {
        return term.checked_against(None);
    }
    let is_lower_bound = matches!(op, Op::Ge | Op::Gt);
    let loosened = if is_lower_bound == (limit > 0.0) { limit / RATE_DRIFT } else { limit * RATE_DRIFT };
    term.checked_against(Some(Money.of_quantity(loosened)))
}
