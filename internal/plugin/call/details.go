package call

// MaxReplyBytes is the most of a reply that a provider passes on. It is more than is shown, so that a secret is masked
// before the text is cut.
const MaxReplyBytes = 1024

// Exchange describes one attempt, so that a user can find it in the target's logs. Nothing in it is masked.
type Exchange struct {
	// Method is such as "GET". URL is absolute, and has no user name or password.
	Method, URL string
	// Status is the protocol's number for the answer, if HasStatus is set.
	Status    int
	HasStatus bool
	RequestID string
	// Reply is the start of the reply's content. It is given for a failure, and where the configuration reads the result.
	Reply string
}

// Details is an Exchange that has not been decoded. Nearly every reply has one, and few are ever read.
type Details string

// Exchange decodes the details.
func (d Details) Exchange() Exchange { return Exchange{} }

// Details encodes the exchange.
func (x Exchange) Details() Details { return "" }
