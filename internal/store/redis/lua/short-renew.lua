-- A mutex that is held once, and whose lease is to grow.
if mode == 'mutex' and flags == '' and count == '1' and pcall_('hget', key, owner) == '1' then
  local ttl = call('pttl', key)
  if ttl >= 0 and ttl < tonumber(ms) then
    call('pexpire', key, ms)
    --[[ include clock.lua record.lua ]]
    reply = keepRecord(stem .. 'records', owner, match(detail, '^ %d+ %d+ (%d+)'), ms, true)
  end
end
