//! The frame of a page. `maud` escapes everything that is spliced in.

use maud::{DOCTYPE, Html, html};

pub fn page(kicker: &str, title: &str, lead: Html, body: Html) -> Html {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) " · " (kicker) }
                style { (Html::from_already_escaped_const(include_str!("style.css"))) }
            }
            body {
                header { p.kicker { (kicker) } h1 { (title) } (lead) }
                main { (body) }
            }
        }
    }
}

pub fn section(id: &str, title: &str, body: Html) -> Html {
    html! { section id=(id) { h2 { (title) } (body) } }
}

/// One large figure, with others to compare it to.
pub fn tile<'a>(
    label: &str,
    figure: &str,
    beside: impl Iterator<Item = (&'a str, String)>,
) -> Html {
    html! {
        div.tile {
            p.muted { (label) }
            p.figure { (figure) }
            @for (name, figure) in beside { p.beside { span { (name) } b { (figure) } } }
        }
    }
}
