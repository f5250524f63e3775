-- Before a client's first grant in a mode, the commands that would wait for it, renew it and
-- release it are tried. Otherwise a server or an ACL that lacks one would grant a lock that
-- is then lost, or cannot be freed or waited for. Each is tried on the stem, which
-- does not exist, so nothing changes.
--
-- It sets reply to {'lacks', command, error}, or lets the call go on.
local trials = {
  {'pttl', stem}, {'exists', stem}, {'hrandfield', stem, '1', 'withvalues'}, {'pexpire', stem, '1'}, {'hdel', stem, ''},
  {'time'}, {'del', stem}, {'hget', stem, ''}, {'hexists', stem, ''},
  {'zadd', stem, 'xx', '0', ''}, {'zrange', stem, '0', '0'}, {'zrem', stem, ''},
}
if mode == 'mutex' then
  table.insert(trials, {'zpopmin', stem})
  table.insert(trials, {'lindex', stem, '0'})
elseif mode == 'semaphore' then
  table.insert(trials, {'zrangebyscore', stem, '0', '0'})
else
  table.insert(trials, {'hlen', stem})
end
for _, trial in ipairs(trials) do
  local answer = pcall_(unpack(trial))
  if type(answer) == 'table' and answer.err then
    reply = {'lacks', trial[1], answer.err}
    break
  end
end
