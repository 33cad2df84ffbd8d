package faultproxy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"
)

// Exchange is a call in the hands of a fault.
type Exchange struct {
	Call Call

	proxy   *Proxy
	record  *Call
	writer  http.ResponseWriter
	request *http.Request
}

// Reply is a whole answer.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// id is the id of what a create made. A volume's is its name.
func (r Reply) id() string {
	var created struct{ ID, Name string }
	_ = json.Unmarshal(r.Body, &created) // An error's body has none.
	return cmp.Or(created.ID, created.Name)
}

// Forward has the engine carry out the call, even if the client is gone, and tells the client
// nothing. It is not for calls that stream.
func (x *Exchange) Forward() Reply {
	request := x.request.Clone(context.WithoutCancel(x.request.Context()))
	request.URL.Scheme, request.URL.Host, request.RequestURI = "http", "docker", ""
	response, err := x.proxy.transport.RoundTrip(request)
	if err != nil {
		x.HangUp()
	}
	defer response.Body.Close()
	reply := Reply{Status: response.StatusCode, Header: response.Header}
	if reply.Body, err = io.ReadAll(response.Body); err != nil {
		x.HangUp()
	}
	x.note(reply.Status, reply.id())
	return reply
}

// Send answers the client.
func (x *Exchange) Send(reply Reply) {
	x.end()
	header := x.writer.Header()
	header.Set("Content-Type", "application/json")
	maps.Copy(header, reply.Header)
	header.Del("Content-Length")
	header.Del("Connection")
	x.writer.WriteHeader(reply.Status)
	_, _ = x.writer.Write(reply.Body) // The client may be dead by design.
}

// HangUp closes the client's connection with no answer. It does not return.
func (x *Exchange) HangUp() { panic(http.ErrAbortHandler) }

func (x *Exchange) note(status int, id string) {
	x.proxy.mu.Lock()
	defer x.proxy.mu.Unlock()
	x.record.Status = status
	if x.Call.Op == Create && id != "" {
		x.record.ID = id
		x.proxy.addresses[id] = x.Call.Address
	}
}

func (x *Exchange) end() {
	x.proxy.mu.Lock()
	defer x.proxy.mu.Unlock()
	if x.record.Ended == 0 {
		x.proxy.clock++
		x.record.Ended = x.proxy.clock
	}
}

// Fault decides what becomes of a call.
type Fault func(*Exchange)

// Pass is no fault at all.
func Pass(x *Exchange) {
	if x.Call.Op == Create {
		x.Send(x.Forward()) // Read whole, to learn the id.
		return
	}
	x.proxy.stream(x)
}

// LoseRequest hangs up before the engine hears of the call.
func LoseRequest(x *Exchange) { x.HangUp() }

// LoseReply hangs up after the engine has carried out the call.
func LoseReply(x *Exchange) {
	x.Forward()
	x.HangUp()
}

// Hang never answers, and the engine never hears of the call.
func Hang(x *Exchange) {
	// The server only notices a client's going once the request has been read.
	_, _ = io.Copy(io.Discard, x.request.Body)
	<-x.request.Context().Done()
	x.HangUp()
}

// Pretend claims success for a call that the engine never hears of.
func Pretend(x *Exchange) { x.Send(Reply{Status: http.StatusNoContent}) }

// Fail answers with an error, and the engine never hears of the call.
func Fail(status int, message string) Fault {
	body, _ := json.Marshal(map[string]string{"message": message})
	return func(x *Exchange) { x.Send(Reply{Status: status, Body: body}) }
}

// FailAfterEffect answers 500 after the engine has carried out the call.
func FailAfterEffect(x *Exchange) {
	x.Forward()
	Fail(http.StatusInternalServerError, "injected failure after the effect")(x)
}

// TruncateID cuts the id in a create's answer to the 12 digits that the engine would still accept.
func TruncateID(x *Exchange) {
	reply := x.Forward()
	if id := []byte(reply.id()); len(id) > 12 {
		reply.Body = bytes.ReplaceAll(reply.Body, id, id[:12])
	}
	x.Send(reply)
}

// Hide leaves the containers or networks with a name out of a list.
func Hide(name string) Fault {
	return func(x *Exchange) {
		reply := x.Forward()
		var entries []json.RawMessage
		if json.Unmarshal(reply.Body, &entries) == nil {
			reply.Body, _ = json.Marshal(slices.DeleteFunc(entries, func(entry json.RawMessage) bool {
				return bytes.Contains(entry, []byte(name+`"`))
			}))
		}
		x.Send(reply)
	}
}

// Delay passes a call on late, so that calls which can overlap do.
func Delay(delay time.Duration) Fault {
	return func(x *Exchange) {
		time.Sleep(delay)
		Pass(x)
	}
}

// Gate holds calls back from the engine until it is opened.
type Gate chan struct{}

// Hold is the gate's fault. A held call reaches the engine even if its client has died.
func (g Gate) Hold(x *Exchange) {
	select {
	case <-g:
		x.Send(x.Forward())
	case <-x.proxy.closing:
		x.HangUp()
	}
}

// Open lets the held calls and all later ones through.
func (g Gate) Open() { close(g) }
