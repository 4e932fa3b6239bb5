package importer

// hostOptions is what the commands for one host ask for between them.
type hostOptions struct {
	insecure, verified, redirects, noRedirects bool
	// cookieFile says that a command keeps cookies for the others.
	cookieFile bool
}

// settleTransports keeps each command's -k and -L to itself, unless the commands for a host must agree.
func resolveTransports(d *draft, all []recorded) {
	var hosts []string
	options := map[string]hostOptions{}
	for _, r := range all {
		o, known := options[r.url.host]
		if !known {
			hosts = append(hosts, r.url.host)
		}
		options[r.url.host] = hostOptions{
			insecure:    o.insecure || r.transport.insecure,
			verified:    o.verified || !r.transport.insecure,
			redirects:   o.redirects || !r.transport.noRedirects,
			noRedirects: o.noRedirects || r.transport.noRedirects,
			cookieFile:  o.cookieFile || r.cookieFile,
		}
	}
	for i, r := range all {
		o := options[r.url.host]
		all[i].transport.insecure = !o.verified
		if o.cookieFile {
			all[i].transport.noRedirects = !o.redirects
		}
	}
	for _, host := range hosts {
		noteTransport(d, host, options[host])
	}
}

func noteTransport(d *draft, host string, o hostOptions) {
	switch {
	case o.insecure && o.verified:
		d.note("Left out -k for %s, since only some of its commands have it. Its certificate is checked for all of them.", host)
	case o.insecure:
		d.note("The certificate of %s is not checked, because of -k. Its provider block is insecure, and reaches only the hosts that had -k.", host)
	}
	switch mixed := o.redirects && o.noRedirects; {
	case mixed && o.cookieFile:
		d.note("Only some commands for %s have -L. All of them follow redirects, since they share cookies and so need one provider block.", host)
	case mixed:
		d.note("Only some commands for %s have -L. Those use another provider block than the rest, and the blocks share no cookies.", host)
	}
}
