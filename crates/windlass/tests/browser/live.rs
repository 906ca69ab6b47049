//! The page that `run` serves.

use windlass_testbed::objects::*;
use windlass_testbed::{Scripted, Site, Windlass};

use super::*;

async fn serve(server: &Scripted) -> Result<(Windlass, Site)> {
    let windlass = Windlass::run(env!("CARGO_BIN_EXE_windlass"), server, &["--web-address=0"])?;
    let site = windlass.site("the page").await?;
    Ok((windlass, site))
}

/// Saves the page where [`inspect`] looks for it.
async fn save(site: &Site, path: &str, texts: &[&str]) -> Result<TempDir> {
    let folder = tempdir()?;
    fs::write(folder.path().join("report.html"), site.wait_for(path, texts).await?)?;
    Ok(folder)
}

#[tokio::test]
async fn the_page_maps_five_thousand_nodes_by_rack_on_a_desk_and_on_a_phone() -> Result<()> {
    let server = Scripted::start().await?;
    let racked = nodes(5000, 8).into_iter().enumerate();
    server
        .create_unordered(racked.map(|(index, it)| it.label("example.com/rack", index / 20)))
        .await?;
    server.create([pod("running", 6).on("n0")].into_iter().chain(gang("wide", 2, 9))).await?;
    let (_windlass, site) = serve(&server).await?;
    let folder = save(&site, "/", &["leave default/wide-1 waiting"]).await?;
    assert!(fs::metadata(folder.path().join("report.html"))?.len() < 400_000);
    for width in [1280, 390] {
        let page = inspect(folder.path(), width)?;
        assert_eq!(page["sections"], json!(["gangs", "waits", "map", "decisions"]));
        assert_eq!((&page["overflow"], &page["foreign"]), (&json!(0), &json!([])));
        assert_eq!((&page["racks"], &page["nodes"]), (&json!(250), &json!(5000)));
        assert!(page["firstNode"].as_str().unwrap().contains("(23, 118, 107) 75%"), "{page}");
    }
    let dom = browse(folder.path(), &format!("http://{}/", site.0), "--dump-dom")?;
    assert!(dom.contains(r#"title="n0: 6 of 8""#));
    Ok(())
}

#[tokio::test]
async fn markup_in_the_cluster_or_the_address_stays_text() -> Result<()> {
    let server = Scripted::start().await?;
    let member = pod("p", 1).in_gang(MARKUP, 1).mounts(MARKUP);
    server.create([node("n0", 8).label("rack", MARKUP), member]).await?;
    let (_windlass, site) = serve(&server).await?;
    let page = inspect(save(&site, "/", &["leave default/p waiting"]).await?.path(), 390)?;
    assert_eq!((&page["overflow"], &page["foreign"]), (&json!(0), &json!([])));
    for place in [".rack b", "#gangs td", "#waits td:last-child", "#decisions td:last-child"] {
        assert!(page["texts"][place].as_str().unwrap().contains(MARKUP), "{place}: {page}");
    }
    let query: String = MARKUP.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let page = inspect(save(&site, &format!("/?by={query}"), &[]).await?.path(), 390)?;
    assert_eq!((&page["foreign"], &page["input"]), (&json!([]), &json!(MARKUP)));
    Ok(())
}
