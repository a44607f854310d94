package api

// routes lists every route of the API.
var routes = []interface{ endpoint() Endpoint }{
	Health, Ready,
	ListWorkspaces, CreateWorkspace, SetWorkspace,
	ListTokens, CreateToken, RevokeToken,
	RunQuery, ConnectTrino,
}
