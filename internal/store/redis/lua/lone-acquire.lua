-- Takes mutexes that nobody holds or waits for. It is a script of its own because the
-- lock script's keys and arguments cost a server more than these three commands.
--
-- Keys: two for each call, the lock's hash and its waiters' hash.
-- Arguments: 'single' or 'cluster', then three for each call: 'acquire', which is
--   for whoever reads MONITOR or SLOWLOG, milliseconds and owner.
-- Replies, one for each call: 1 if it is taken. Whatever else is the matter, the reply
--   is -1, nothing has changed, and the client sends the call to the lock script.
--   The reply to a single call is not put in an array, which would add a tenth to its cost.
local pcall_, calls = redis.pcall, #KEYS / 2
local replies = calls > 1 and {}
--[[ include same-keys.lua ]]
for i = 1, calls do
  local key, ms, owner = KEYS[2 * i - 1], ARGV[3 * i], ARGV[3 * i + 1]
  -- The name goes by the key as it has arrived, as in stemOf.
  local waiters = key .. '{' .. (string.find(key, '{', 1, true) and '' or key) .. '}:redlatch:waiters'
  local reply = -1
  if pcall_('exists', key, waiters) == 0 and pcall_('hset', key, owner, '1') == 1 then
    if pcall_('pexpire', key, ms) == 1 then
      reply = 1
    else
      pcall_('hdel', key, owner)
    end
  end
  if not replies then
    return reply
  end
  replies[i] = reply
end
return replies
