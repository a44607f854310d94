package api

// routes lists every route of the API.
var routes = []interface{ endpoint() Endpoint }{
	Health, Ready, OpenAPI, Scrape, Profile,
	ListWorkspaces, CreateWorkspace, SetWorkspace,
	ListTokens, CreateToken, RevokeToken, DescribeToken,
	Apply, ListConnections, GetConnection,
	ListTaps, GetTap, GetTapPlan, CreateTap, PatchTap, SwitchTap, SkipGap,
	GetSendTarget, BeginLoad, SendRecords, EndLoad, ConfirmLoad, AwaitLoad, ListLoads,
	RequestSyncs, ListSyncs, GetSync, CancelSync,
	ListCatalogTables, ListCatalogColumns, ListCatalogForeignKeys, ListCatalogLoads, ListCatalogQuality, SearchCatalog, SearchRows,
	RunQuery, CheckAccess, ListPeople, GetPerson, ConnectTrino, TrinoRules,
	Status, AwaitTaps, ListQuarantine, ReplayQuarantine,
	ListRebuilds, GetRebuild, CompareRebuild, ApproveRebuild, DeclineRebuild, AbortRebuild, AwaitRebuild, RequestRebuild, ScaleTap,
}
