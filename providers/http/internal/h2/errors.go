package h2

import (
	"errors"

	"golang.org/x/net/http2"
)

// A stream fails with one of these errors, with one of the types below, or with the socket's own error. None of them
// quotes the request or the server.
var (
	ErrClosed          = errors.New("the client closed the stream or its connection")
	ErrGoAway          = errors.New("the server ended the connection with GOAWAY")
	ErrProtocol        = errors.New("the server broke the rules of HTTP/2")
	ErrBadLength       = errors.New("the response's content-length is not one whole number")
	ErrHeadersTooLarge = errors.New("the response's headers are over the limit")
	ErrBodyTooLarge    = errors.New("the response's body is over the limit")
	ErrRequestTooLarge = errors.New("the request's headers are over the server's limit")
)

// ResetError means that the server reset the stream.
type ResetError struct{ Code http2.ErrCode }

func (e ResetError) Error() string { return "the server reset the stream with " + e.Code.String() }

// UnprocessedError means that the server has certainly not processed the request. Either it was never written, or the
// server has said so (RFC 9113, 8.7).
type UnprocessedError struct{ Cause error }

func (e UnprocessedError) Error() string { return "the request was not processed: " + e.Cause.Error() }
func (e UnprocessedError) Unwrap() error { return e.Cause }
