pub(crate) fn diff(_: &crate::arguments::Diff) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("x")
}
