package network

import "errors"

// ReplyLimit is a setting that bounds one reply, in bytes.
type ReplyLimit int32

// Validate refuses a limit that is out of range.
func (l ReplyLimit) Validate() error {
	if l < 1 || l > 1<<30 {
		return errors.New("must be between 1 and 1073741824, which is 1 GiB")
	}
	return nil
}
