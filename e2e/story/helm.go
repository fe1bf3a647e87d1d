package story

// NeedHelm skips a test on a machine where the lab could not get Helm.
func (c *Cluster) NeedHelm() {
	c.T.Helper()
	if c.Lab.Tools.Path("helm") == "" {
		c.T.Skip("NOT RUN: this needs helm, or micromamba to install it")
	}
}
